"""Run by Alembic, inside the transaction that `Database` has opened."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="streamad_version")
context.run_migrations()
