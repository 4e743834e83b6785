"""The recipes in docs/recipes.md, and the README's example, exactly as they are written."""

import base64
import json
import re
import shutil
import urllib.parse

import yaml

from tests.sandbox import REPOSITORY, samples
from tests.support.checks import assert_clean
from tests.support.guests import access, run_the_timers_service, take_reloads, with_commands
from tests.support.pages import blocks
from tests.support.user_data import runcmd
from tests.support.ways import on_both_images

RECIPES = REPOSITORY / "docs/recipes.md"
AWKWARD = """a: "b" 'c' $(touch /ran) {{ 1 }} \\ / @ %41 é"""
APT_TOKEN = "".join(AWKWARD.split())
SECRETS = {
    "prod/registry": {"username": "user", "password": AWKWARD},
    "prod/db": {"username": "app", "password": "first"},
    "prod/reports": {"password": AWKWARD},
    "prod/datadog": {"api_key": AWKWARD},
    "prod/apt": {"token": APT_TOKEN},
    "prod/docker-config": {"auths": {}},
}
MAKE_KEYS = """
mkdir /opt/keys; cd /opt/keys
for name in deploy host; do ssh-keygen -q -t ed25519 -N '' -C '' -f $name; done
for name in first second; do
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=apt.example.com \\
    -keyout $name.key -out $name.crt
done
openssl pkcs12 -export -inkey first.key -in first.crt -passout pass:store -out keystore.p12
"""
RUNNER = '#!/bin/sh\necho "$(id -un) $ACTIONS_RUNNER_INPUT_TOKEN" >/tmp/runner\n'
# Without this, cloud-init would keep only the last part's runcmd.
ADD_LISTS = (
    "merge_how: [{name: list, settings: [append]}, {name: dict, settings: [recurse_list]}]\n"
)
BEFORE_PACKAGES = "#cloud-config\nbootcmd: [cp /etc/apt/auth.conf.d/private.conf /run/apt-early]\n"
# A repository on the guest's loopback, with the placed certificate. It saves the login it is sent.
APT_REPOSITORY = """
import http.server, ssl, subprocess, threading

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with open("/tmp/apt-login", "w") as file:
            file.write(self.headers["Authorization"] or "none")
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/etc/nginx/tls/edge.crt", "/etc/nginx/tls/edge.key")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"https://apt.example.com:{server.server_port}/file"
options = [
    "-oAcquire::https::CaInfo=/etc/nginx/tls/edge.crt",
    "-oAcquire::ForceIPv4=true",
    "-oAcquire::Connect::AddrConfig=false",
    "-oAPT::Sandbox::User=root",
]
subprocess.run(["/usr/lib/apt/apt-helper", *options, "download-file", url, "/tmp/file"], check=True)
"""


@on_both_images
def test_the_readmes_example(launch, aws):
    aws.put_text("secretsmanager", "prod/datadog", json.dumps(SECRETS["prod/datadog"]))
    (example,) = blocks(REPOSITORY / "README.md", "yaml")
    machine = with_commands(launch(example.encode()))
    assert_clean(machine.boot())
    assert machine.read("/etc/datadog-agent/api_key") == AWKWARD

    aws.put_text("secretsmanager", "prod/datadog", json.dumps({"api_key": "second"}))
    assert "OnUnitActiveSec=3600\n" in machine.read("/etc/systemd/system/ec2secrets-refresh.timer")
    assert run_the_timers_service(machine).returncode == 0
    assert machine.read("/etc/datadog-agent/api_key") == "second"


def all_recipes():
    """Return one payload with every recipe on the page."""
    *declarations, plain, with_template = blocks(RECIPES, "yaml")
    commands = [
        line
        for text in (plain, with_template)
        for line in yaml.safe_load(text)["preKubeadmCommands"]
    ]
    web_server, *others = declarations
    web_server = web_server.replace("packages: [nginx]\n", "")  # the guest can reach no mirror
    web_server = web_server.replace("  refresh: 1h\n", "")  # a node has only one interval
    configs = [web_server, *others, BEFORE_PACKAGES]
    parts = [("text/jinja2", runcmd(*commands))]
    parts += [("text/cloud-config", (text + ADD_LISTS).encode()) for text in configs]
    parts += [("text/x-shellscript", recipe.encode()) for recipe in blocks(RECIPES, "bash")]
    assert len(parts) == 13
    return samples.multipart(*parts)


def store_certificate(aws, machine, name):
    certificate, key = (machine.read(f"/opt/keys/{name}.{suffix}") for suffix in ("crt", "key"))
    value = {"certificate": certificate, "private_key": key}
    aws.put_text("secretsmanager", "prod/edge", json.dumps(value))


def prepare(aws, machine):
    """Store what the recipes refer to, and give the guest stand-ins for the programs it lacks."""
    machine.run(MAKE_KEYS)
    for name, value in SECRETS.items():
        aws.put_text("secretsmanager", name, json.dumps(value))
    store_certificate(aws, machine, "first")
    keystore = base64.encodebytes(machine.path("/opt/keys/keystore.p12").read_bytes()).decode()
    aws.put_text("secretsmanager", "prod/broker", json.dumps({"keystore": keystore}))
    aws.put_text("secretsmanager", "prod/deploy-key", machine.read("/opt/keys/deploy").strip())
    aws.put_text("secretsmanager", "prod/bastion/host-key", machine.read("/opt/keys/host").strip())
    aws.put_text("secretsmanager", "prod/proxy", AWKWARD)
    aws.put_text("ssm", "/prod/app/db/host", AWKWARD)

    machine.write("/opt/runner/config.sh", RUNNER, 0o755)
    machine.write("/usr/bin/docker", '#!/bin/sh\necho "$@" >/tmp/docker\n', 0o755)
    machine.write("/usr/bin/nginx", "#!/bin/sh\n", 0o755)
    machine.run("useradd runner; echo 127.0.0.1 apt.example.com >>/etc/hosts")


def assert_keys_work(machine):
    assert access(machine, "/etc/nginx/tls/edge.key") == "root:root 400"
    site = machine.read("/etc/nginx/conf.d/edge.conf")
    certificate, key = re.findall(r"ssl_certificate\w* (\S+);", site)
    machine.run(f"cmp {certificate} /opt/keys/first.crt && cmp {key} /opt/keys/first.key")
    machine.run("cmp /etc/broker/keystore.p12 /opt/keys/keystore.p12")
    machine.run("openssl pkcs12 -noout -passin pass:store -in /etc/broker/keystore.p12")

    public_key = machine.run("runuser -u deploy -- ssh-keygen -yf /home/deploy/.ssh/id_ed25519")
    assert public_key.stdout.split() == machine.read("/opt/keys/deploy.pub").split()
    assert_sshd_has_the_host_key(machine)


def assert_sshd_has_the_host_key(machine):
    host_key = "/etc/ssh/ssh_host_ed25519_key"
    assert machine.run("ls /etc/ssh/ssh_host_*_key").stdout.split() == [host_key]
    machine.run("mkdir -p /run/sshd; /usr/sbin/sshd -t")
    public_key = machine.read("/opt/keys/host.pub").split()
    assert machine.run(f"ssh-keygen -yf {host_key}").stdout.split() == public_key
    assert machine.read(f"{host_key}.pub").split()[:2] == public_key


def given_to_the_worker(machine, setting):
    """Return the path that the unit's drop-in has for a setting. tests/vm has systemd read it."""
    drop_in = machine.read("/etc/systemd/system/worker.service.d/ec2secrets-secrets.conf")
    return re.search(f"(?m)^{setting}(.*)", drop_in)[1]


def assert_services_have_their_values(machine):
    ready = machine.run("ls /run/ec2secrets/ready").stdout.split()
    assert ready == ["app.service", "nginx.service", "worker.service"]
    variables = given_to_the_worker(machine, "EnvironmentFile=")
    assert machine.run(f'. {variables}; printf %s "$db_host"').stdout == AWKWARD
    assert machine.read(given_to_the_worker(machine, "LoadCredential=db:")) == "first"
    assert machine.read("/tmp/runner") == "runner single use\n"

    docker = machine.read("/tmp/docker").split()
    assert machine.read(docker[docker.index("--env-file") + 1]) == f"db_host={AWKWARD}\n"
    assert machine.run("stat -c %u /run/web-secrets/db-password").stdout == "1000\n"


def basic_login(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def assert_configuration_reads_back(machine):
    url = urllib.parse.urlsplit(machine.read("/etc/reports/database-url").strip())
    assert (url.hostname, urllib.parse.unquote(url.password)) == ("db.example.com", AWKWARD)
    hosts = machine.read("/etc/containerd/certs.d/registry.example.com/hosts.toml")
    assert hosts.endswith(f'Authorization = "{basic_login("user", AWKWARD)}"\n')
    assert json.loads(machine.read("/var/lib/kubelet/config.json")) == {"auths": {}}
    assert yaml.safe_load(machine.read("/etc/proxy.yaml")) == {"password": AWKWARD}

    machine.run("cmp /run/apt-early /etc/apt/auth.conf.d/private.conf")
    machine.write("/opt/repository.py", APT_REPOSITORY)
    machine.run("python3 /opt/repository.py")
    assert machine.read("/tmp/apt-login") == basic_login("fleet", APT_TOKEN)


@on_both_images
def test_the_recipes_through_a_rotation_and_a_reboot(launch, cloud, aws, stub, release):
    machine = with_commands(launch(stub(all_recipes()), release))
    prepare(aws, machine)
    token = f"/runners/{cloud.imds.instance_id}"
    aws.put_text("ssm", token, "single use")

    boot = machine.boot()
    assert_clean(boot)
    assert boot.report["warnings"] == []
    assert_keys_work(machine)
    assert_services_have_their_values(machine)
    assert_configuration_reads_back(machine)
    assert not machine.path("/ran").exists()

    # The token is used up, the payload is forgotten, and the password and the certificate rotate.
    aws.take("ssm", token)
    assert machine.ec2secrets("forget").returncode == 0
    login = json.dumps({"username": "app_clone", "password": "second"})
    aws.put_text("secretsmanager", "prod/db", login)
    store_certificate(aws, machine, "second")
    mounted_folder = machine.path("/run/web-secrets").stat().st_ino
    machine.write("/run/systemctl-calls", "")
    machine.run("ec2secrets refresh")
    assert machine.read("/run/app-secrets/db.json") == login
    assert machine.read("/run/web-secrets/db-password") == "second"
    assert machine.path("/run/web-secrets").stat().st_ino == mounted_folder
    for suffix in ("crt", "key"):
        machine.run(f"cmp /etc/nginx/tls/edge.{suffix} /opt/keys/second.{suffix}")
    assert take_reloads(machine) == ["app.service", "nginx.service", "worker.service"]
    assert machine.read(given_to_the_worker(machine, "LoadCredential=db:")) == "second"

    login = json.dumps({"username": "app", "password": "third"})
    aws.put_text("secretsmanager", "prod/db", login)
    boot = machine.boot()
    assert_clean(boot)
    assert (boot.report["absent"], boot.report["warnings"]) == (["token"], [])
    assert machine.run("runuser -u www-data cat /run/app-secrets/db.json").stdout == login
    assert_sshd_has_the_host_key(machine)


@on_both_images
def test_another_instance_places_nothing_of_the_old_ones(launch, cloud, aws, change_user_data):
    aws.put_text("ssm", "/a", "value")
    line = b"#!/bin/sh\n# ec2secrets-file a parameter=/a\n"
    machine = with_commands(launch(line + b"ec2secrets place a /opt/app/a\n"))
    assert_clean(machine.boot())
    shutil.rmtree(machine.path("/opt/app"))
    cloud.imds.instance_id = "i-0fedcba9876543210"
    change_user_data(line)
    assert_clean(machine.boot())
    machine.run("ec2secrets refresh")
    assert not machine.path("/opt/app").exists()
