"""Files as people save them, and what is said about bad ones."""

import os
import random
import time

import jsonschema
import pytest
import yaml

from gateway.home import Home
from gateway.policy.advice import advice
from gateway.policy.faults import PolicyError
from gateway.policy.files import shipped_folder
from gateway.policy.json_schema import json_schema
from gateway.policy.load import load_policy, parse_policy

CLEAN = "defaults:\n  rate: 30/min\nsites:\n  - match: [example.com]\n    access: deny\n"


@pytest.fixture
def folder(tmp_path):
    return Home(tmp_path).prepare().policies


def load(folder):
    return load_policy(Home(folder.parent))


def faults(*texts):
    with pytest.raises(PolicyError) as caught:
        parse_policy(*texts)
    return [str(fault) for fault in caught.value.faults]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("p.yml", CLEAN.encode()),
        ("P.YAML", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("p.yaml", CLEAN.encode("utf-16")),
        ("p.yaml", CLEAN.replace("deny", "Deny").encode()),
        ("p.yaml", f"---\n{CLEAN}identity:\nagents:\nsecrets: []\n---\n".encode()),
        ("p.yaml", CLEAN.replace("[example.com]", "https://Example.COM/").encode()),
        ("p.yaml", CLEAN.replace("  - match", "    match").replace("min", "minute").encode()),
        ("p.yaml", CLEAN.replace("access: deny", "<<: {access: deny}\n  -").encode()),
    ],
)
def test_a_file_as_people_save_it_means_the_same(folder, name, data):
    (folder / name).write_bytes(data)
    (folder / "empty.yaml").touch()
    (folder / "comments.yaml").write_text("# later\n")
    for ignored in (".#p.yaml", "p.yaml~", "p.yaml.bak"):
        (folder / ignored).write_text("{{{")
    assert load(folder).settings == parse_policy(CLEAN).settings


def test_files_are_read_in_name_order(folder):
    (folder / "b.yml").write_text("defaults: {burst: 2}")
    (folder / "a.yaml").write_text("defaults: {burst: 1}")
    assert load(folder).settings.defaults.burst == 2


def test_text_is_not_mistaken_for_another_type():
    policy = parse_policy("agents: {no: , 007: }\nsites: {match: no, hint: 1.10}")
    assert list(policy.settings.agents) == ["no", "007"]
    assert (policy.settings.sites[-1].match, policy.settings.sites[-1].hint) == (("no",), "1.10")


@pytest.mark.parametrize(
    ("text", "start", "mend"),
    [
        ("defaults:\n  acess: deny", "2: defaults.acess", "did you mean `access`"),
        ("defaults:\n  max-wait: 1s", "2: defaults.max-wait", "did you mean `max_wait`"),
        ("defaults:\nrate: 1/s", "2: rate", "belongs under `defaults`"),
        ("identity.name: Bot", "1: identity.name", "line of its own"),
        ("site: []", "1: site", "did you mean `sites`"),
        ("sites:\n- host: a.test\n  access: deny", "2: sites.host", "did you mean `match`"),
        ("sites:\n- access: allow", "2: sites.match", 'write "*" for every host'),
        ("sites:\n- match: a.test", "2: sites", "sets nothing"),
        ("sites:\n- a.test", "2: sites", "`key: value` pairs"),
        ("sites:\n- match: []\n  access: deny", "2: sites.match", "is empty"),
        ("sites:\n- match: a.test\n  paths:\n  access: allow", "3: sites.paths", "has no value"),
        ("sites:\n- match: a.test\n  access:", "3: sites.access", "has no value"),
        ("sites:\n- match: a.test\n  access: null", "3: sites.access", "has no value"),
        ("defaults:\n  replace: null", "2: defaults.replace", "has no value"),
        (
            "sites:\n- access: ask\n  match:\n  - a.test\n  - b.test:81",
            "5: sites.match",
            "port",
        ),
        ("sites: {match: a, methods: PSOT, access: ask}", "1: sites.methods", "mean POST"),
        ("sites: {match: a, paths: /x, kind: tunnel}", "1: sites", "use `kind: api`"),
        ("defaults: {access: denied}", "1: defaults.access", "did you mean `deny`"),
        ("defaults: {rate: 5}", "1: defaults.rate", "such as 1/s"),
        ("defaults: {burst: true}", "1: defaults.burst", "whole number"),
        ("defaults: {burst: 0}", "1: defaults.burst", "greater than 0"),
        ("defaults: {access:deny}", "1: defaults.access…", "space after the colon"),
        ("defaults:\n\xa0\xa0access: deny", "2: access…", "no-break space"),
        ("mode: report\n\nmode: enforce", "3: mode", "duplicate key, first set on line 1"),
        ("network:\n hosts:\n  a.test: 10.0.0.1\n  A.test: 10.0.0.2", "4: network", "duplicate"),
        ("agents:\n  my agent: {}", "2: agents.my…", "name an agent"),
        ("defaults:\n\taccess: deny", "2: not valid YAML", "spaces"),
        ("sites:\n- match: *.a.test", "2: not valid YAML", '"*.example.com"'),
        ("sites:\n- match: [a.test\n  access: deny\n", "2: not valid YAML", "close the ["),
        ("mode: report\n---\nmode: enforce", "3: a second document", "remove the `---`"),
        ("```yaml\nmode: report\n```", "1: not valid YAML", "remove the ```"),
        ("log:\n  a:\xa0b\n  max_rows: 1", "3: not valid YAML", "no-break space"),
        ("- match: a.test", "1: a policy is a mapping", "`sites:`"),
        ("mode: !!python/name:os.system", "1: mode", "tags are not used"),
        ("mode: report\n\0", "2: not text", "UTF-8"),
    ],
)
def test_a_fault_is_told_once_with_file_line_key_and_mend(text, start, mend):
    [fault] = faults(text)
    assert fault.startswith(f"1.yaml:{start}")
    assert mend in fault


def test_every_fault_of_every_file_is_listed_even_if_a_later_file_replaces_it():
    found = faults("defaults: {rate: fast}\nmod: x", "[", "defaults: {rate: 1/s, burst: x}")
    assert [f.split(": ")[0] for f in found] == ["1.yaml:1", "1.yaml:2", "2.yaml:2", "3.yaml:1"]


@pytest.mark.parametrize(
    "text",
    [
        "network: {proxy: 'socks5://me:hunter2@proxy.test'}",
        "network: {proxy: 'http://me:hunter2'}",
        "network: {proxy: 'http://me:hunter2/x@proxy.test:1'}",
        "network: {proxy: 'http://me:[hunter2]@proxy.test:1'}",
        "network: {proxy: 'http://me:hunter2℀@proxy.test:1'}",
        "network: {proxy: http://me:x,hunter2@proxy.test}",
        'network: {proxy: "http://me:hunter2@proxy.test}',
        "secrets: {hosts: a.test, header: X, value: hunter2}",
        "secrets: {hosts: a.test, header: X, env:hunter2}",
        "secrets: {hosts: a.test, header: X, sk-hunter2}",
        "secrets: {hosts: a.test, header: X, env: *hunter2}",
        "secrets: {hosts: a.test, header: X, env: !hunter2 x}",
        "secrets: {hosts: 'https://hunter2@a.test', header: X, env: A}",
        "secrets: [hunter2]",
    ],
)
def test_no_fault_repeats_a_secret(text):
    assert "hunter2" not in "".join(faults(text))


def test_a_fault_cannot_write_to_the_terminal(folder):
    (folder / "\x1b[2J.yaml").write_text('"\\e[2J": 1')
    with pytest.raises(PolicyError) as caught:
        load(folder)
    assert "\x1b" not in str(caught.value)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
PRODUCT = f"sites: {{access: deny, match: {[f'h{n}.test' for n in range(600)]}, "
PRODUCT += f"paths: {[f'/{n}' for n in range(600)]}}}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LAUGHS, "DOORSTEP_MAX_POLICY_SIZE"),
        (PRODUCT, "DOORSTEP_MAX_POLICY_SIZE"),
        ("#" * (8 * 2**20 + 1), "DOORSTEP_MAX_POLICY_SIZE"),
        ("sites: " + "[" * 1_000_000, "nested so deep"),
        ("sites: &a [*a]", "no anchor before it"),
    ],
    ids=["aliases", "hosts-by-paths", "size", "depth", "cycle"],
)
def test_a_bomb_is_refused_quickly(folder, text, said):
    (folder / "p.yaml").write_text(text)
    began = time.process_time()
    with pytest.raises(PolicyError, match=said):
        load(folder)
    assert time.process_time() - began < 2


def test_the_size_limit_is_a_setting(folder, monkeypatch):
    (folder / "p.yaml").write_text("#" * 20_000)
    monkeypatch.setenv("DOORSTEP_MAX_POLICY_SIZE", "10kB")
    with pytest.raises(PolicyError, match="pass 10000 bytes"):
        load(folder)


def test_what_cannot_be_read_is_a_fault_and_never_skipped(folder):
    (folder / "gone.yaml").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.yaml")
    with pytest.raises(PolicyError, match=r"gone.yaml: cannot be read.*\n.*pipe.yaml: not a file"):
        load(folder)


def test_a_check_adds_faults_with_their_lines(folder):
    (folder / "p.yaml").write_text(CLEAN)
    with pytest.raises(PolicyError, match=r"p.yaml:2: defaults.rate: too slow"):
        load_policy(Home(folder.parent), [lambda *_: [(("defaults", "rate"), "too slow")]])


def test_damaged_files_load_or_give_faults_with_lines():
    rng = random.Random(3)
    samples = [path.read_text() for path in sorted(shipped_folder().glob("examples/*.yaml"))]
    pieces = [*":-[]{}\n\t*&!|'\"#,?", "", "null", "<<: ", "\n  ", ": {}", "[[]]", "true"]
    refused = 0
    for _ in range(400):
        text = rng.choice(samples)
        for at in rng.sample(range(len(text)), 2):
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 12) :]
        try:
            parse_policy(text)
        except PolicyError as error:
            refused += 1
            assert all(f.place.file == "1.yaml" and f.place.line for f in error.faults), text
    assert 100 < refused < 400


def test_the_json_schema_agrees_with_the_loader():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    good = [path.read_text() for path in shipped_folder().rglob("*.yaml")]
    for text in [*good, "", "sites:\nagents:\nnetwork:", "sites: {match: a.test, access: ask}"]:
        validator.validate(yaml.safe_load(text))
    for text in ["site: []", "defaults: {access: maybe}", "sites: [{access: deny}]"]:
        assert not validator.is_valid(yaml.safe_load(text))


def test_advice_names_what_has_no_effect(folder):
    (folder / "mine.yaml.txt").touch()
    (folder / "p.yaml").write_text(
        CLEAN + "  - {match: example.com, access: allow}\n"
        "agents: {a: {sites: {match: example.com, rate: 9/s}}}"
    )
    found = advice(load(folder), [folder])
    assert [str(note.place) for note in found] == ["mine.yaml.txt", "p.yaml:5", "p.yaml:7"]
    for path in shipped_folder().glob("examples/*.yaml"):
        assert advice(parse_policy(path.read_text()), []) == []


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("sites: {a.example: {access: deny}}", "names its hosts under `match`"),
        ("agents: [{name: a}]", "this is not a list"),
        ("defaults:\n  rate:1/s", "a space after the colon"),
        ("network: {allow_private: 127.0.0.1/8}", "one address or its whole range"),
        ("network: {allow_private: 'localhost:3000'}", "write 127.0.0.1"),
        ("sites: [{match: “a.example”, access: deny}]", "curly quotes"),
        ("sites: [{match: 10.0.0.0/8, access: deny}]", "takes ranges"),
    ],
)
def test_a_newcomers_slip_is_told_with_its_own_mend(text, mend):
    [fault] = faults(text)
    assert mend in fault
