"""What version 0.2 adds. No row of 0001 changes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _credentials()
    _a2a()
    _peers()
    _tools()
    _usage()
    _replicas()
    op.add_column("payments", sa.Column("refused", sa.Boolean(), nullable=True))
    op.add_column("payments", sa.Column("fee_micros", sa.BigInteger(), nullable=True))
    op.add_column("payments", sa.Column("fee_known", sa.Boolean(), nullable=True))
    _people()


def _credentials() -> None:
    op.add_column("grants", sa.Column("mandate", sa.JSON(none_as_null=True), nullable=True))
    op.create_table(
        "grant_statuses",
        sa.Column(
            "id", sa.Text(), sa.ForeignKey("grants.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.UniqueConstraint("position", name="uq_grant_statuses_position"),
    )
    op.create_table(
        "used_mandates",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("grant_id", sa.Text(), nullable=False),
    )


def _replicas() -> None:
    op.create_table(
        "places",
        sa.Column("site", sa.Text(), primary_key=True),
        sa.Column("lane", sa.Text(), primary_key=True),
        sa.Column("replica", sa.Text(), primary_key=True),
        sa.Column("held", sa.JSON(), nullable=False),
        sa.Column("waiter", sa.Text(), nullable=True),
        sa.Column("since", sa.Double(), nullable=True),
        sa.Column("expires", sa.Double(), nullable=False),
    )
    op.create_table(
        "robots_files",
        sa.Column("origin", sa.Text(), primary_key=True),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.Column("fetched", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("asked", sa.Double(), nullable=True),
    )
    op.create_table(
        "evidence",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
    )
    op.create_index("ix_evidence_expires", "evidence", ["expires"])


def _peers() -> None:
    op.create_table(
        "peer_cards",
        sa.Column("url", sa.Text(), primary_key=True),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "peer_tasks",
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("origin", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("context_id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("grants", sa.Text(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
    )
    op.create_index(op.f("ix_peer_tasks_updated_at"), "peer_tasks", ["updated_at"])
    op.create_table(
        "peer_turns",
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("origin", sa.Text(), primary_key=True),
        sa.Column("conversation", sa.Text(), primary_key=True),
        sa.Column("turns", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "peer_use",
        sa.Column("url", sa.Text(), primary_key=True),
        sa.Column("protocol", sa.Text(), primary_key=True),
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("successes", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
    )


def _a2a() -> None:
    op.create_table(
        "a2a_tasks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("context_id", sa.Text(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("approval_id", sa.Text()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("updated_ms", sa.BigInteger(), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_a2a_tasks")),
    )
    op.create_index(op.f("ix_a2a_tasks_agent"), "a2a_tasks", ["agent"])


def _usage() -> None:
    op.add_column("decisions", sa.Column("delivered", sa.Boolean(), nullable=True))
    op.add_column("decisions", sa.Column("signals", sa.Text(), nullable=True))
    op.create_table(
        "usage_totals",
        sa.Column("quarter", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("agent", sa.Text(), primary_key=True),
        sa.Column("grants", sa.Text(), primary_key=True),
        sa.Column("site", sa.Text(), primary_key=True),
        sa.Column("outcome", sa.Text(), primary_key=True),
        sa.Column("signals", sa.Text(), primary_key=True),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("requests", sa.BigInteger(), nullable=False),
        sa.Column("pages", sa.BigInteger(), nullable=False),
        sa.Column("bytes_in", sa.BigInteger(), nullable=False),
        sa.Column("bytes_out", sa.BigInteger(), nullable=False),
    )
    op.create_index(op.f("ix_usage_totals_last_at"), "usage_totals", ["last_at"])


def _tools() -> None:
    op.add_column("grants", sa.Column("tools", sa.JSON(none_as_null=True), nullable=True))
    op.create_table(
        "tool_definitions",
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("latest", sa.Boolean(), nullable=False),
        sa.Column("trusted", sa.Boolean(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("server", "name", "digest", name=op.f("pk_tool_definitions")),
    )
    op.create_index(op.f("ix_tool_definitions_host"), "tool_definitions", ["host"], unique=False)


def _people() -> None:
    op.add_column("approvals", sa.Column("endorsed_by", sa.Text(), nullable=True))
    op.add_column("sign_ins", sa.Column("alias", sa.Boolean(), nullable=True))
    op.add_column("sign_ins", sa.Column("identity", sa.Text(), nullable=True))
