"""Bringing a store to this program's format, or its rows to another engine."""

from pathlib import Path

import sqlalchemy as sa

from gateway.model.outcome import OperatorError
from gateway.store.tables import every_table

MIGRATIONS = Path(__file__).with_name("migrations")
_BATCH = 500
VERSION = sa.Table(
    "alembic_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def revisions() -> list[str]:
    """Oldest first. A file's name starts with its revision, so no start-up imports Alembic."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def revision_of(conn: sa.Connection) -> str | None:
    """The store's format, or None if it is empty. A format that we do not know is refused."""
    if not sa.inspect(conn).has_table(VERSION.name):
        return None
    found: str | None = conn.scalar(sa.select(VERSION.c.version_num))
    if found and found not in revisions():
        raise OperatorError(
            f"The database has format {found}, and this Doorstep knows formats up to "
            f"{revisions()[-1]}. It was left untouched. Upgrade Doorstep, or restore a backup."
        )
    return found


def create(conn: sa.Connection) -> None:
    """Make an empty store. A test holds that the migrations give the same tables."""
    tables = every_table()
    if taken := set(sa.inspect(conn).get_table_names()) & set(tables.tables):
        raise OperatorError(
            f"The database already has a table {min(taken)!r} that Doorstep did not make. "
            "Give Doorstep a database of its own."
        )
    tables.create_all(conn, checkfirst=False)
    VERSION.create(conn)
    _mark_newest(conn)


def revive(conn: sa.Connection) -> None:
    """Make a store usable again, whether it lost its tables or only their rows."""
    if not sa.inspect(conn).has_table(VERSION.name):
        create(conn)
    elif revision_of(conn) is None:
        _mark_newest(conn)


def _mark_newest(conn: sa.Connection) -> None:
    conn.execute(VERSION.insert().values(version_num=revisions()[-1]))


def upgrade(conn: sa.Connection) -> None:
    """Run the migrations that are due, all in the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    """Both must be at this program's format, and `target` empty."""
    for table in every_table().sorted_tables:
        rows = source.execute(sa.select(table), execution_options={"yield_per": _BATCH})
        for batch in rows.mappings().partitions(_BATCH):
            target.execute(table.insert(), [dict(row) for row in batch])
        counter = table.autoincrement_column
        if counter is not None and target.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))
