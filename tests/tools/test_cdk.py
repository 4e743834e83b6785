import json
import os
import subprocess
import sys

from tests.sandbox import CACHE, REPOSITORY, network
from tests.tools import cloudformation, recipes

APP, WITH_A_STUB = recipes.blocks("CDK on your own AMI", "python", "launching.md")


def synthesize(app, folder):
    network.require_sealed()
    (folder / "app.py").write_text(app)
    environment = {
        "CDK_OUTDIR": "out",
        "JSII_NODE": str(REPOSITORY / ".tools/bin/node"),
        "JSII_RUNTIME_PACKAGE_CACHE_ROOT": str(CACHE / "jsii"),
    }
    subprocess.run([sys.executable, "app.py"], cwd=folder, env=os.environ | environment, check=True)
    return json.loads((folder / "out/Nodes.template.json").read_bytes())


def boot(launch, template, **options):
    user_data, policies = cloudformation.user_data(template), cloudformation.policies(template)
    return recipes.boot(launch, user_data, policies, **options)


def test_a_stock_image(launch, aws, tmp_path):
    lines = recipes.for_a_stock_image("CDK", "python", "launching.md", tmp_path, aws)
    above, below = APP.split("user_data = ec2")[0], APP[APP.index("image = ") :]
    machine = boot(launch, synthesize(above + lines + below, tmp_path), stock=True)
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_a_stack_with_a_reference(launch, aws, tmp_path):
    recipes.store_api_key(aws)
    machine = boot(launch, synthesize(APP, tmp_path))
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_a_stub_under_the_first_line_and_commands_after_it(launch, aws, tmp_path):
    recipes.store_api_key(aws)
    recipes.publish_in(tmp_path, aws)
    later = 'user_data.add_commands("cp /etc/join-token /etc/seen-by-later-commands")\n'
    app = APP.replace("for_linux()\n", f"for_linux()\n{WITH_A_STUB}{later}")
    machine = boot(launch, synthesize(app, tmp_path))
    assert machine.read("/etc/motd") == "Managed by Karpenter — do not edit\n"
    assert machine.read("/etc/seen-by-later-commands") == "example\n"
    assert machine.read("/etc/api-key") == recipes.API_KEY
