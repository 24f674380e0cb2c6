# shellcheck shell=bash
# A PostgreSQL server of a test script's own, on loopback. Source it after tools.sh.

postgres_home=''

find_postgres() { find /usr/lib/postgresql -name initdb -printf '%h\n' 2>/dev/null | sort -V | tail -n 1; }

# postgres_command PROGRAM ARGUMENT...: prints a shell command that runs it. PostgreSQL will not run as root.
postgres_command() {
  printf 'cd %q && ' "$postgres_home"
  ((EUID != 0)) || printf 'runuser -u postgres -- '
  printf '%q ' "$(find_postgres)/$1" "${@:2}"
}

postgres() { bash -c "$(postgres_command "$@")" >/dev/null; }

# Sets `database_url`, and `restart_database` to a command that crashes the server and starts it again.
# shellcheck disable=SC2034
start_postgres() {
  [[ -n $(find_postgres) ]] || install_debian postgresql
  postgres_home=$(mktemp -d)
  ((EUID != 0)) || chown postgres "$postgres_home"
  local password port
  password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  echo "$password" >"$postgres_home/password"
  postgres initdb -D data --username test --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale
  for _ in 1 2 3 4 5; do
    port=$((20000 + RANDOM % 10000))
    postgres pg_ctl -D data -l log --wait start \
      -o "-h 127.0.0.1 -p $port -k $postgres_home -c max_connections=$((96 * $(nproc) + 100))" && break
  done
  database_url="postgres://test:$password@127.0.0.1:$port/postgres"
  restart_database=$(postgres_command pg_ctl -D data -l log --wait --mode immediate restart)
}

stop_postgres() {
  [[ -n $postgres_home ]] || return 0
  postgres pg_ctl -D data --mode immediate stop || true
  rm -rf "$postgres_home"
  postgres_home=''
}
