"""Where hosts with a secret have redirected clients. No value is ever in the database."""

import sqlalchemy as sa

from gateway.store.tables import metadata

secret_redirects = sa.Table(
    "secret_redirects",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),  # a hash, since a path can hold a token
    sa.Column("at", sa.Double, nullable=False, index=True),
)
