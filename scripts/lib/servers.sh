# shellcheck shell=bash
# Throw-away PostgreSQL and Redis servers on loopback. Whoever starts one calls stop_servers on exit.

postgres_folder='' redis_folder='' redis_pid=''

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# Debian keeps the server's programs off PATH.
find_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1 || command -v initdb
}

# PostgreSQL refuses to run as root.
run_postgres() {
  local as_user=()
  ((EUID != 0)) || as_user=(runuser -u nobody --)
  (cd "$postgres_folder" && "${as_user[@]}" "$postgres_bin/$1" "${@:2}")
}

need_postgres() {
  find_postgres >/dev/null || apt_install postgresql
}

start_postgres() {
  need_postgres
  postgres_bin=$(dirname "$(find_postgres)")
  postgres_folder=$(mktemp -d)
  ((EUID != 0)) || chown nobody "$postgres_folder"
  local port
  port=$(free_port)
  run_postgres initdb --pgdata data --username weft --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
  run_postgres pg_ctl start --pgdata data --log log --wait --silent --options \
    "-h 127.0.0.1 -p $port -c unix_socket_directories= -c max_connections=300" ||
    die "PostgreSQL did not start: $(cat "$postgres_folder/log")"
  export WEFT_TEST_POSTGRES=postgres://weft@127.0.0.1:$port/postgres
}

start_redis() {
  need_program redis-server
  redis_folder=$(mktemp -d)
  local port log=$redis_folder/log deadline=$((SECONDS + 30))
  port=$(free_port)
  redis-server --bind 127.0.0.1 --port "$port" --dir "$redis_folder" --save '' &>"$log" &
  redis_pid=$!
  until grep -qs 'Ready to accept connections' "$log"; do
    if ! kill -0 "$redis_pid" 2>/dev/null || ((SECONDS > deadline)); then
      die "Redis did not start: $(cat "$log")"
    fi
    sleep 0.1
  done
  export WEFT_TEST_REDIS=redis://127.0.0.1:$port
}

stop_servers() {
  if [[ -n $redis_pid ]] && kill "$redis_pid" 2>/dev/null; then
    wait "$redis_pid" || true
  fi
  if [[ -n $postgres_folder && -f $postgres_folder/data/postmaster.pid ]]; then
    run_postgres pg_ctl stop --pgdata data --mode immediate --silent || true
  fi
  rm -rf "$postgres_folder" "$redis_folder"
}
