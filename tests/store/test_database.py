from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from streamad.store.database import Database
from streamad.store.tables import metadata
from tests.support import payments, stored, write_lines

RUN = ("run", "--source", "in.jsonl", "--until-end")


def test_the_migrations_make_the_tables_that_the_code_expects(folder):
    with Database("sqlite:///streamad.db").transaction(write=False) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "streamad_version"})
        assert compare_metadata(context, metadata) == []


def test_only_its_owner_can_read_the_store(cli):
    write_lines("in.jsonl", payments(10))
    cli(*RUN)
    assert {path.stat().st_mode & 0o777 for path in Path().glob("streamad.db*")} == {0o600}


def test_a_store_from_a_newer_version_is_left_alone(cli):
    write_lines("in.jsonl", payments(10))
    cli(*RUN)
    stored("UPDATE streamad_version SET version_num = '9999'")
    assert "from a newer streamad" in cli(*RUN).error


def test_a_file_that_is_no_store_is_named(cli):
    write_lines("streamad.db", payments(10))
    assert "sqlite:///streamad.db cannot be used: file is not a database" in cli(*RUN).error
