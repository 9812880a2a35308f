import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from settings_page import reference_page

from pixelq import PixelqError
from pixelq.config.reference import preset_as_toml
from pixelq.config.settings import Settings
from pixelq.config.sources import (
    combine,
    preset_names,
    preset_path,
    read_pairs,
    read_preset,
    read_toml,
)

FAST = read_toml(preset_path("fast"))
CLEAN = '[learning]\nloss = "l2"\nrate = 0.00001\n[replay]\ncapacity = 50000\n'


def from_file(content):
    Path("s.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Settings.checked(combine(read_toml("s.toml")))


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.00001", "1e-5"),
        CLEAN.replace("50000", "50_000"),
        CLEAN.replace("50000", "5e4"),
        CLEAN.replace("50000", '"5e4"'),
        CLEAN.replace("l2", "L2"),
        'learning.loss = " L2 "\n"learning.rate" = "1e-5"\nreplay = {capacity = 50000}',
    ],
)
def test_files_as_people_type_them(typed):
    assert from_file(typed) == from_file(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("[learning\n", "not valid TOML.*line 1"),
        ("#" * 1_000_001, "over the limit"),
        ("[lerning]\nrate = 1", "nearest is 'learning.rate'"),
        ("rate = 0.1", "nearest is 'learning.rate'"),
        ("learning = 1", r"learning\.NAME"),
    ],
    ids=range(6),
)
def test_bad_files_are_named(content, message):
    with pytest.raises(PixelqError, match=message):
        from_file(content)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("learning.discont=0.9", "unknown setting 'learning.discont'.*'learning.discount'"),
        ("learning.loss=hubber", "nearest is 'huber'"),
        ("learning.discount=1.5", "learning.discount = 1.5: should be less than or equal to 1"),
        ("learning.rate=nan", "learning.rate = nan"),
        ("learning.batch=1.5", "learning.batch = 1.5"),
        ("learning.batch=true", "should be a number"),
        ("picture.size=80", r"picture.size = 80: .*\[height, width\]"),
        ("picture.size=[80,0]", "picture.size"),
        ("learning.double=true target.update=none", "learning.double needs a target network"),
        ("network.bins=20", "network.bins = 20: should be 0, or at least 21"),
        ("network.bins=51", "network.bins needs learning.rewards = 'sign'"),
        ("network.bins=51 learning.rewards=sign learning.loss=l2", "has its own loss"),
        ("learning.gap=1", "learning.gap = 1"),
        ("budget.steps=5 budget.seconds=5", "only one of"),
        ("picture.colour=true picture.threshold=binary", "picture.threshold needs"),
        ("replay.capacity=100", "replay.capacity must be at least"),
        ("exploration.end=0.9", "exploration.end must not exceed"),
        ("rate", "KEY=VALUE"),
    ],
)
def test_bad_values_are_named(pairs, message):
    with pytest.raises(PixelqError, match=message):
        Settings.checked(combine(FAST, read_pairs(pairs.split())))


def test_pairs_take_toml_values_and_bare_words():
    pairs = ["learning.loss = Huber", "learning.double=True", "picture.size=[8, 9]", "seed=1e3"]
    settings = Settings.checked(combine(read_pairs([*pairs, "learning.discount=.5"])))
    assert (settings.learning.loss, settings.learning.double) == ("huber", True)
    assert (settings.picture.size, settings.seed, settings.learning.discount) == ((8, 9), 1000, 0.5)


def test_a_later_budget_replaces_an_earlier_one_of_another_kind():
    layers = {"budget": {"episodes": 9, "epochs": 2}}, {"budget.steps": 5}
    assert combine(*layers) == {"budget": {"steps": 5, "seconds": 0, "episodes": 0, "epochs": 2}}


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(
    st.dictionaries(
        st.sampled_from([*Settings.dotted_keys(), "env", "budget"]), anything, max_size=3
    )
)
def test_any_value_is_accepted_or_refused_on_one_line(values):
    try:
        settings = Settings.checked(combine(values))
    except PixelqError as error:
        assert "\n" not in str(error)
    else:
        assert Settings.checked(settings.model_dump()) == settings


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_means_the_same_as_its_name(name):
    printed = {group: keys for group, keys in tomllib.loads(preset_as_toml(name)).items() if keys}
    assert (printed.pop("preset"), printed) == read_preset(name)


@pytest.mark.parametrize("name", ["fast", "dqn"])
def test_the_commented_out_defaults_are_the_real_ones(name):
    lines = preset_as_toml(name).partition(f'preset = "{name}"')[2].splitlines()
    uncommented = from_file("\n".join(line.removeprefix("# ") for line in lines))
    assert uncommented == Settings.checked(read_toml(preset_path(name)))


def test_the_reference_page_is_current():
    page = Path(__file__).parents[1] / "docs" / "settings.md"
    assert page.read_text(encoding="utf-8") == reference_page(), "run: make docs"
