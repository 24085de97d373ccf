"""Remember which payments a site refused."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("payments", sa.Column("refused", sa.Boolean(), nullable=True))
