"""Deleting rows for their age, which a jump of the clock must not bring about."""

import sqlalchemy as sa

from gateway.clock import settled


def may_age(conn: sa.Connection) -> bool:
    """Whether the clock can be trusted with a change that cannot be undone."""
    return settled(conn.get_execution_options()["home"])


def delete_aged(conn: sa.Connection, table: sa.Table, *due: sa.ColumnElement[bool]) -> int:
    """Delete the rows that are `due`, unless the clock is in doubt. Returns how many went."""
    return conn.execute(table.delete().where(*due)).rowcount if may_age(conn) else 0
