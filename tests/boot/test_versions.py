"""Boots from the old and the new stubs of a prefix that `publish` has used several times."""

from tests.sandbox import released, samples
from tests.sandbox.commands import publish
from tests.sandbox.samples import JOINED, script
from tests.support.checks import assert_clean, assert_failed
from tests.support.ways import on_both_images

AGAIN = ("--keep", "--prefix", "prod/app")
TWO_CHUNKS = script("large") + b"# " + samples.noise(60_000).hex().encode()


@on_both_images
def test_an_old_stub_and_the_newest(launch, aws):
    payloads = {"small": script("small"), "large": TWO_CHUNKS, "newest": script("newest")}
    stubs = {word: publish(aws, payload, *AGAIN) for word, payload in payloads.items()}
    for word, stub in stubs.items():
        machine = launch(stub)
        assert_clean(machine.boot())
        assert machine.read(JOINED) == f"{word}\n"


def test_a_stock_image_from_an_old_stub_that_has_the_loader(launch, aws):
    old, _ = (publish(aws, script(word), *AGAIN, "--loader") for word in ("old", "new"))
    machine = launch(old, stock=True)
    assert_clean(machine.boot())
    assert machine.read(JOINED) == "old\n"


def test_an_image_with_0_4_0_boots_only_from_the_newest(launch, aws):
    """It ignores the stub's version id, and checks the current version against the digest."""
    old, newest = (publish(aws, payload, *AGAIN) for payload in (TWO_CHUNKS, script("newest")))
    machine = launch(newest, package=released.package("0.4.0"))
    assert_clean(machine.boot())
    assert machine.read(JOINED) == "newest\n"

    machine = launch(old, package=released.package("0.4.0"))
    assert_failed(machine, machine.boot(), "corrupt-payload", "does not match the stub's sha256")
