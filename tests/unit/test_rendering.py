"""A template gives exactly the text that its author meant, with the oldest Jinja and the newest."""

import hashlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ec2secrets.errors import Failure
from ec2secrets.references import jinja_dialect, jinja_mistakes, rendering
from tests.support import template_cases
from tests.support.template_cases import CASES, LOGIN

FACTS = {"id": "i-1", "region": "r", "zone": "ra", "hostname": "h", "ipv4": "10.0.0.1"}


def render(template, value=LOGIN, instance=None):
    return rendering.render(template, lambda name: value.encode(), instance).decode()


def check(template):
    for mistake in jinja_mistakes.find(template):
        raise mistake.failure()


def failure_of(function, *arguments):
    with pytest.raises(Failure) as raised:
        function(*arguments)
    assert (raised.value.code, "hunter2" in str(raised.value)) == ("bad-template", False)
    return str(raised.value)


@pytest.mark.parametrize(("template", "text"), CASES)
def test_the_text_is_what_the_author_meant(template, text):
    check(template)
    assert render(template) == text


@given(st.randoms(use_true_random=False))
def test_lines_come_out_as_they_are_written(random):
    template, text = template_cases.random_lines(random)
    assert render(template) == text


@given(st.randoms(use_true_random=False))
def test_a_mistake_is_on_its_own_line_whatever_comes_before_it(random):
    template = template_cases.random_lines(random)[0] + "\n"
    line = template.count("\n") + 1
    assert f"line {line}:" in failure_of(render, template + "{{ 1 // 0 }}")
    assert f"line {line}:" in failure_of(check, template + "{%- if %}")


@given(st.randoms(use_true_random=False))
def test_json_keeps_its_spelling_and_its_meaning(random):
    value = template_cases.random_json(random)
    for use in template_cases.WAYS_TO_PRINT:
        assert render(use, value) == value
    written = render('{{ secret("a") | fromjson | tojson(2) }}', value)
    assert json.loads(written) == yaml.safe_load(written) == json.loads(value)


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_tojson_has_the_usual_layout(indent):
    data = {"a": [1, {"b": [], "c": {}}, "x\ny"], "d": {"e": None}}
    template = f'{{{{ secret("a") | fromjson | tojson(indent={indent!r}) }}}}'
    assert render(template, json.dumps(data)) == json.dumps(data, indent=indent)


@pytest.mark.parametrize(
    "expression",
    ["j.copy", 'j["update"]', "j.hosts.count", "j.port.real", "j.port.spelling", "j.values.title"],
)
def test_a_missing_member_is_never_a_python_method(expression):
    start = '{% set j = secret("a") | fromjson %}\n'
    assert "line 2: UndefinedError" in failure_of(render, f"{start}{{{{ {expression} }}}}")
    assert render(f"{start}{{{{ {expression} | default(7) }}}}") == "7"


@pytest.mark.parametrize("template", ["{{ secret }}", "{{ '' ~ secret }}", "{{ secret | tojson }}"])
def test_a_function_is_not_printed(template):
    assert "line 1: TypeError" in failure_of(render, template)


def test_sha256_is_of_the_values_bytes():
    digest = rendering.render('{{ secret("a") | sha256 }}', lambda name: b"\xff\r\n")
    assert digest.decode() == hashlib.sha256(b"\xff\r\n").hexdigest()


def test_only_the_facts_that_are_used_are_looked_up():
    asked = []

    class Lazy:
        def __getitem__(self, name):
            asked.append(name)
            return FACTS[name]

        def __len__(self):
            raise AssertionError

    assert render("{{ instance.zone }} {{ instance['id'] }}", instance=Lazy()) == "ra i-1"
    assert asked == ["zone", "id"]


@pytest.mark.parametrize("name", FACTS)
@pytest.mark.parametrize("instance", [None, {}])
def test_a_fact_that_is_not_known(name, instance):
    template = f"\n{{{{ instance.{name} }}}}"
    assert render(template, instance=FACTS) == f"\n{FACTS[name]}"
    assert f"line 2: instance.{name} is not known" in failure_of(render, template, "", instance)
    assert render(f"{{{{ instance.{name} | default('-') }}}}", instance=instance) == "-"


@pytest.mark.parametrize(
    "use", ["instance.regoin | default(1)", "instance[secret('a')]", "instance"]
)
def test_a_misspelt_fact_is_not_rendered(use):
    assert "`instance` has only id," in failure_of(render, f"{{{{ {use} }}}}", "hunter2", FACTS)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("{{ instance.regoin }}", "The nearest is instance.region"),
        ("{{ instance['IP'] }}", "The nearest is instance.ipv4"),
        ("{{ instanse.id }}", "no such variable. The nearest is instance"),
        ("{{ secert('a') }}", "no such variable. The nearest is secret"),
        ("{{ secret(hunter2) }}", "no such variable. Write a value as"),
        ("{{ 'hunter2' | to_json }}", "no such filter. The nearest is tojson"),
        ("{{ 1 is defnied }}", "no such test. The nearest is defined"),
        ("{% include 'hunter2' %}", "cannot read another file"),
        ("{{ secret('hunter2' }}", "TemplateSyntaxError"),
        ("{% hunter2 %}", "TemplateSyntaxError"),
    ],
)
def test_check_finds_a_mistake_in_a_branch_that_is_not_taken(mistake, words):
    message = failure_of(check, f"a\r\n{{% if false %}}\n{mistake}\n{{% endif %}}\n")
    assert ("on line 3: " in message, words in message) == (True, True), message


def test_check_refuses_nesting_that_python_cannot_compile():
    assert "RecursionError" in failure_of(check, "{{" + "(" * 5000 + ")" * 5000 + "}}")


def test_names_in_reads_calls_and_not_text():
    template = """secret("text") {# secret("comment") #} {% raw %}{{ secret("raw") }}{% endraw %}
        {% if false %}{{ secret ( 'a' ) ~ secret(name="b.key").strip() }}{% endif %}
        {{ secret("c" ~ instance.id) }} {{ {}.secret("method") }}"""
    assert rendering.names_in(template) == {"a": 2, "b.key": 2}
    assert "line 1: TemplateSyntaxError" in failure_of(rendering.names_in, "{{")


def test_a_template_is_compiled_once_and_keeps_no_value():
    template = '{% set a = [] %}{{ a.append(secret("once")) or a }}'
    before = jinja_dialect.compiled.cache_info().misses
    check(template)
    assert [render(template, value) for value in "xy"] == ['["x"]', '["y"]']
    assert jinja_dialect.compiled.cache_info().misses == before + 1
