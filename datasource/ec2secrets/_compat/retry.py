from collections.abc import Iterable
from typing import Callable

from ec2secrets.aws import retry
from ec2secrets.aws.retry import FIRST_NOTICE_SECONDS as FIRST_NOTICE_SECONDS
from ec2secrets.aws.retry import NOTICE_SECONDS as NOTICE_SECONDS
from ec2secrets.aws.retry import WORKERS as WORKERS
from ec2secrets.aws.retry import T as T
from ec2secrets.aws.retry import in_background as in_background
from ec2secrets.aws.retry import pauses as pauses
from ec2secrets.errors import Failure


class Batch(retry.Batch[T]):
    def __init__(self, task: Callable[[int], T], numbers: Iterable[int]) -> None:
        super().__init__(task, numbers, "chunks have arrived")

    def run(  # type: ignore[override]
        self,
        started: float,
        seconds: float,
        silence: Callable[[], Failure],
        notice: Callable[[str], None],
    ) -> None:
        self._tell = notice
        super().run(retry.Deadline(started, seconds), silence)

    def _notice(self, message: str) -> None:
        self._tell(message)
