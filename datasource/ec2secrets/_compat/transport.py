from ec2secrets.aws import transport
from ec2secrets.aws.transport import TIMEOUT_SECONDS as TIMEOUT_SECONDS
from ec2secrets.aws.transport import Reply as Reply
from ec2secrets.aws.transport import proxy_for as proxy_for
from ec2secrets.errors import Transient

trust = transport.tls_context


class Transport(transport.Transport):
    def silence(self, detail: str = "timed out") -> Transient:
        return self.no_answer_error(detail)
