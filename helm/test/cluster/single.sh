# shellcheck shell=bash
# The default install: one pod with a volume.

test_single() {
  step "replicas on SQLite fail with the reason"
  fails_with 'SQLite is a file that only one pod can use' install --set replicas=2
  fails_with 'SQLite is a file that only one pod can use' install --set mode=replicated

  step "the default values install under the restricted Pod Security level"
  install
  passes_helm_test
  notes_work_as_printed

  step "a change that cannot be reloaded replaces the pod, and keeps the Secrets"
  store_data
  local secrets before
  secrets=$(secret_sums) before=$(pod_ids)
  upgrade --set "kubernetes.namespaces={$shop,$rival}" --set settings.config.git.uri=/var/lib/weft/repository
  eventually are_gone "$before"
  is "$secrets" secret_sums
  reads_data
  step "the image's git reads a repository"
  eventually is 20 weft config get billing page_size </dev/null

  has_least_rights
  discovers_services
  reloads_routes
  serves_metrics
  serves_the_console

  step "after an uninstall, a new install opens the same data"
  helm uninstall weft --namespace "$mesh" --wait >/dev/null
  eventually is '' pod_ids
  install --set "kubernetes.namespaces={$shop}"
  is "$secrets" secret_sums
  reads_data

  serves_tls
}

notes_work_as_printed() {
  step "the commands in the notes work"
  local command
  read -ra command < <(sed -n 's/^  \(kubectl .* port-forward .*\) 8080:/\1 :/p' "$work/notes")
  forward "${command[@]}"
  # Only the local port differs, since 8080 may be taken.
  sed -nE "s/localhost:8080/$gateway/; /^  (grpcurl|PASSWORD=|TOKEN=|kubectl .* exec )/p" "$work/notes" >"$work/notes.sh"
  bash -eo pipefail "$work/notes.sh" >"$work/notes.out"
  says '^weft.user.v1.UserService$' cat "$work/notes.out"
  says '"username": "alice"' cat "$work/notes.out"

  backend "$mesh" first v0
  read -ra command < <(sed -n 's/^  \(kubectl label service\) SERVICE \(.*\)=NAME/\1 first \2=first/p' "$work/notes")
  "${command[@]}" --namespace "$mesh" >/dev/null
  eventually says '^demo.v1.EchoService$' grpcurl -plaintext "$gateway" list
  k delete deployment,service first >/dev/null
  eventually fails_with 'no instance' weft services first </dev/null
  weft services release first </dev/null >/dev/null
}

secret_sums() { k get secrets weft-tokens weft-keys --output 'jsonpath={.items[*].metadata.uid} {.items[*].data}' | cksum; }

store_data() {
  weft users create bob --mail bob@example.com --password-stdin <<<'correct horse' >/dev/null
  local value
  value=$(weft config encrypt orders <<<'hunter2')
  weft config publish orders.yml --file - <<<"password: '$value'" >/dev/null
  k exec service/weft-config -- sh -ec 'git init -q -b main /var/lib/weft/repository && cd /var/lib/weft/repository
    echo "page_size: 20" >billing.yml && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Start'
}

# Both the mail and the value are stored encrypted.
reads_data() {
  forward_gateway
  log_in bob 'correct horse'
  says bob@example.com call weft.user.v1.UserService/GetUser '{"username": "bob"}'
  eventually is hunter2 weft config get orders password --decrypt </dev/null
}
