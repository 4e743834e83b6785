"""A delivery in this process, with no cloud-init, against stand-ins on loopback."""

from __future__ import annotations

import contextlib

from ec2secrets import stub
from ec2secrets.delivery import Delivery
from ec2secrets.report import Report
from ec2secrets.settings import Settings
from ec2secrets.state import State


class Node:
    def __init__(self, aws, imds, folder):
        self.aws, self.imds, self.folder = aws, imds, folder
        self.report = Report()

    def state(self, user_data):
        return State(self.folder, self.imds.instance_id, stub.find(user_data).pointer)

    def deliver(self, user_data, **settings):
        """Return the payload's parts."""
        self.report = Report()
        options = Settings(**{"endpoint_url": self.aws.url, "deadline_seconds": 20, **settings})
        pointer = stub.find(user_data).pointer
        delivery = Delivery(pointer, self.state(user_data), options, self.imds.url, self.report)
        with contextlib.closing(delivery):
            payload = delivery.payload()
            delivery.delete()
        return payload
