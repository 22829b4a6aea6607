# PostgreSQL and Temporal's development server. The tests start their own, on loopback.
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_debian initdb postgresql
need_debian /usr/sbin/pgbouncer pgbouncer
if [ ! -x "$VIBE_TEST_TOOLS/temporal/bin/temporal" ]; then
  micromamba create -y -q -p "$VIBE_TEST_TOOLS/temporal" -c conda-forge temporalio-cli
fi
