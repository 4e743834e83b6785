from ec2secrets.aws import transport
from ec2secrets.aws.transport import TIMEOUT_SECONDS as TIMEOUT_SECONDS
from ec2secrets.aws.transport import Reply as Reply
from ec2secrets.aws.transport import proxy_for as proxy_for

trust = transport.tls_context


class Transport(transport.Transport):
    silence = transport.Transport.no_answer_error
