"""Replies that were paid for, kept so that nobody pays for them twice."""

import sqlalchemy as sa

from gateway.store.tables import metadata

purchases = sa.Table(
    "purchases",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),  # a digest of the principal and the request
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("head", sa.Text, nullable=False),  # JSON
    sa.Column("body", sa.LargeBinary, nullable=False),
)
