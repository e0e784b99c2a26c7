"""Find the rare tries in the run log without reading all of the others."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
CONDITIONS = {
    "run_log_eventful": sa.text("(status <> 'COMPLETE' OR late OR attempt > 1)"),
    "run_log_outside": sa.text("entry = 'EXTL'"),
}


def upgrade() -> None:
    for name, where in CONDITIONS.items():
        op.create_index(name, "run_log", ["ended"], sqlite_where=where, postgresql_where=where)
