import random
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from dldp_tf import InputError
from dldp_tf.ingest.clocks import clock_in_name
from dldp_tf.ingest.inputs import InputSettings, Labels, list_sources
from dldp_tf.ingest.records import Coverage

LOCAL = datetime(2026, 5, 17, 8, 30).timestamp()
IN_UTC = datetime(2026, 5, 17, 8, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("gate-20260517-083000.jpg", "gate-%Y%m%d-%H%M%S", LOCAL),
        ("GATE-20260517-083000.jpg", "gate-%Y%m%d-%H%M%S.jpg", LOCAL),
        ("gate-20260517-0830.jpg", "gate-%Y%m%d-%H%M%S", None),
        ("gate-2026517-083000.jpg", "gate-%Y%m%d-%H%M%S", None),
        ("gate-20261317-083000.jpg", "gate-%Y%m%d-%H%M%S", None),
        ("2026-5-17 8.30.00.mp4", "%F %H.%M.%S", LOCAL),
        ("ch1_20260517083000_20260517083500.dav", "ch1_%Y%m%d%H%M%S_%Y%m%d%H%M%S", LOCAL),
        ("2026-05-17/08.30.00-08.35.00[M][0@0].dav", "%Y-%m-%d/%H.%M.%S-*", LOCAL),
        ("gate-20260517-103000+0200.mkv", "gate-%Y%m%d-%H%M%S%z", IN_UTC),
        ("20260517T083000Z.mkv", "%Y%m%dT%H%M%S%z", IN_UTC),
        ("17May2026 0830AM UTC.mkv", "%d%b%Y %I%M%p %Z", IN_UTC),
        (f"cam7-{IN_UTC:.0f}.ts", "*-%s", IN_UTC),
    ],
)
def test_a_name_gives_its_own_time_or_none(name, pattern, expected):
    assert clock_in_name(Path(name), pattern) == expected


def test_what_strftime_writes_is_read_back():
    generator = random.Random(0)
    for _ in range(200):
        zone = timezone(timedelta(minutes=15 * generator.randint(-48, 48)))
        moment = datetime.fromtimestamp(generator.randrange(10**9, 2 * 10**9), zone)
        fields = generator.sample(["%Y", "%m", "%d", "%H", "%M", "%S"], 6)
        pattern = "".join(field + generator.choice(["", "", "_", "."]) for field in fields) + "%z"
        assert clock_in_name(Path(moment.strftime(pattern) + ".mkv"), pattern) == moment.timestamp(), pattern


@pytest.mark.parametrize(("pattern", "cause"), [("%H%M%S", "needs the date"), ("%Y%m%d%Q", "%Q"), ("%Y%m%d%", "%")])
def test_a_bad_pattern_is_refused(pattern, cause):
    with pytest.raises(InputError, match=cause):
        clock_in_name(Path("a.jpg"), pattern)


def test_a_stray_file_gets_no_clock_and_is_named(tmp_path):
    labels, coverage = Labels(start="gate-%Y%m%d-%H%M%S"), Coverage()
    (tmp_path / "snapshot.jpg").touch()
    with pytest.raises(InputError, match="does not fit"):
        list_sources([tmp_path], InputSettings(), labels)
    (tmp_path / "gate-20260517-083000.jpg").touch()
    assert [source.start for source in list_sources([tmp_path], InputSettings(), labels, coverage)] == [LOCAL, None]
    assert "snapshot.jpg" in coverage.text()
