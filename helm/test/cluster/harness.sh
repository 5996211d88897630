# shellcheck shell=bash
# Namespaces, the release, backends, calls and assertions. The release is named weft.

image_values=() forward_pid='' gateway='' login='' transport=(-plaintext)

die() {
  echo "chart-test: $*" >&2
  exit 1
}

step() { echo "--> $*"; }

# $mesh holds the release. $shop and $rival hold applications.
set_up() {
  work=$(mktemp -d)
  mesh=weft-test-$(openssl rand -hex 3)
  shop=$mesh-shop rival=$mesh-rival namespaces=()
  trap tear_down EXIT
  local namespace
  for namespace in "$mesh" "$shop" "$rival"; do
    kubectl create namespace "$namespace" >/dev/null
    namespaces+=("$namespace")
    kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
  done
}

tear_down() {
  local status=$?
  set +e
  if ((status != 0)); then
    k get pods
    k get events --field-selector type=Warning
    k logs --selector app.kubernetes.io/instance=weft --all-containers --prefix --tail 30
  fi >&2
  stop_forward
  ((${#namespaces[@]} == 0)) || kubectl delete namespace "${namespaces[@]}" >/dev/null
  rm -rf "$work"
  exit "$status"
}

k() { kubectl --namespace "$mesh" "$@"; }

weft() { k exec --stdin service/weft-admin -- weft "$@"; }

install() { helm install weft helm/weft --namespace "$mesh" --wait "${image_values[@]}" "$@" >"$work/notes"; }

upgrade() { helm upgrade weft helm/weft --namespace "$mesh" --wait --timeout 10m --reuse-values "$@" >"$work/notes"; }

# Terminating ones too.
pod_ids() { k get pods --selector app.kubernetes.io/name=weft --output 'jsonpath={range .items[*]}{.metadata.uid}{"\n"}{end}' | sort; }

restarts() {
  k get pods --selector app.kubernetes.io/name=weft --output 'jsonpath={.items[*].status.containerStatuses[*].restartCount}' |
    tr ' ' '\n' | sort -u
}

# forward COMMAND...: runs a `kubectl port-forward` that picks its own port, and sets $gateway.
forward() {
  stop_forward
  : >"$work/forward"
  "$@" >"$work/forward" 2>&1 &
  forward_pid=$!
  eventually grep -q '^Forwarding from 127' "$work/forward"
  gateway=$(grep -o -m 1 '127\.0\.0\.1:[0-9]*' "$work/forward")
}

forward_gateway() { forward kubectl --namespace "$mesh" port-forward service/weft-gateway :8080; }

stop_forward() {
  if [[ -n $forward_pid ]] && kill "$forward_pid" 2>/dev/null; then wait "$forward_pid" || true; fi
  forward_pid=''
}

# call METHOD JSON, with $login if there is one.
call() { grpcurl "${transport[@]}" -max-time 10 ${login:+-H "authorization: Bearer $login"} -d "$2" "$gateway" "$1"; }

field() { sed -n "s/^ *\"$1\": \"\([^\"]*\)\".*/\1/p"; }

log_in() { login=$(login='' call weft.user.v1.UserService/Login "{\"username\": \"$1\", \"password\": \"$2\"}" | field token); }

echo_version() { call demo.v1.EchoService/Echo '{"message": "hello"}' | field version; }

# The versions that answer 30 calls, between spaces.
versions() { for _ in {1..30}; do echo_version || exit; done | sort -u | xargs; }

# backend NAMESPACE NAME VERSION [LABEL...]: an echo server, and a Service with those labels.
backend() {
  sed "s|NAME|$2|; s|VERSION|$3|; s|IMAGE|$WEFT_IMAGE|" helm/test/cluster/backend.yaml | kubectl --namespace "$1" apply --filename - >/dev/null
  (($# == 3)) || kubectl --namespace "$1" label service "$2" "${@:4}" >/dev/null
  kubectl --namespace "$1" rollout status "deployment/$2" --timeout 3m >/dev/null
}

# Each serving instance of a service, as ID VERSION.
instances() { weft services "$1" </dev/null | awk '$NF == "serving" {print $1, $3}' | sort; }

# is EXPECTED COMMAND...
is() {
  local actual
  actual=$("${@:2}") || return
  [[ $actual == "$1" ]] || { echo "${*:2}: expected '$1', but got '$actual'" >&2 && return 1; }
}

# says PATTERN COMMAND...
says() {
  local output
  if output=$("${@:2}" 2>&1) && grep -qE -- "$1" <<<"$output"; then return; fi
  echo "${*:2}: expected success with '$1', but got: $output" >&2
  return 1
}

# fails_with PATTERN COMMAND...
fails_with() {
  local output
  if ! output=$("${@:2}" 2>&1) && grep -qE -- "$1" <<<"$output"; then return; fi
  echo "${*:2}: expected a failure with '$1', but got: $output" >&2
  return 1
}

# A kubelet can take two minutes to see that a ConfigMap has changed.
eventually() {
  local deadline=$((SECONDS + 150))
  until "$@" &>"$work/attempt"; do
    ((SECONDS < deadline)) || die "timed out on $*: $(cat "$work/attempt")"
    sleep 0.5
  done
}
