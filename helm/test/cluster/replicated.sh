# shellcheck shell=bash
# A Deployment for each role, over PostgreSQL and Redis.

test_replicated() {
  step "the replicated mode installs from existing Secrets, under the restricted Pod Security level"
  backend "$mesh" client none
  create_secrets
  # Small requests, so that a small cluster has room for the pods that a rollout adds.
  install --values helm/weft/values-replicated.yaml --set tokens.existingSecret=own-tokens,keys.existingSecret=own-keys \
    --set "kubernetes.namespaces={$shop,$rival}" --set resources.requests.cpu=40m
  is 12 grep -c . < <(pod_ids)
  is 0 restarts
  fails_with NotFound k get secret weft-tokens
  fails_with NotFound k get secret weft-keys
  eventually is '1 1 1 1 1 1' k get poddisruptionbudgets --output 'jsonpath={.items[*].status.disruptionsAllowed}'
  passes_helm_test

  has_least_rights
  gateway_holds_no_secret_of_the_mesh
  accepts_every_option

  weft users create bob --mail bob@example.com --password-stdin <<<'correct horse' >/dev/null
  forward_gateway
  log_in bob 'correct horse'
  discovers_services
  reloads_routes
  serves_metrics
  serves_the_console
  rolls_under_load
  serves_tls
}

in_client() { k exec --stdin deployment/client -- "$@"; }

create_secrets() {
  admin_token=$(openssl rand -hex 24)
  k create secret generic weft-database --from-file=url=<(printf %s "$WEFT_TEST_POSTGRES") >/dev/null
  k create secret generic weft-redis --from-file=url=<(printf %s "$WEFT_TEST_REDIS") >/dev/null
  k create secret generic own-tokens --from-literal="admin=$admin_token" \
    --from-literal="gateway=$(openssl rand -hex 24)" --from-literal="reader=$(openssl rand -hex 24)" >/dev/null
  in_client sh -c 'weft keys add --file /tmp/keys.json >/dev/null && cat /tmp/keys.json' </dev/null >"$work/keys.json"
  k create secret generic own-keys --from-file="$work/keys.json" >/dev/null
}

gateway_holds_no_secret_of_the_mesh() {
  step "a gateway has neither the database, the keys, the admin token nor a token for Kubernetes"
  local in_gateway=(k exec service/weft-gateway --) variables
  variables=$("${in_gateway[@]}" env)
  [[ $variables == *WEFT_MESH=* && $variables != *"$admin_token"* && $variables != *"$WEFT_TEST_POSTGRES"* ]] ||
    die "the gateway's environment is wrong"
  fails_with 'No such file' "${in_gateway[@]}" ls /etc/weft/keys
  fails_with 'No such file' "${in_gateway[@]}" ls /var/run/secrets/kubernetes.io
  fails_with A0301 "${in_gateway[@]}" weft tokens list
  says '^ROUTE ' "${in_gateway[@]}" weft routes --mesh localhost:7401
}

# The cluster need not have the resources of the Gateway API and the Prometheus operator, so those are left out.
accepts_every_option() {
  step "the API server accepts every option"
  local values
  for values in helm/test/options/*.yaml; do
    helm template options helm/weft --namespace "$mesh" --values "$values" --set "kubernetes.namespaces={*}" \
      --set grpcRoute.enabled=false,serviceMonitor.enabled=false,prometheusRule.enabled=false |
      k create --dry-run=server --validate=strict --filename - >/dev/null
  done
}

# The load comes from a pod, since a forwarded port is tied to one gateway.
rolls_under_load() {
  step "an upgrade that replaces every pod, under load, fails no call"
  local node architecture before input load_pid status=0
  node=$(k get pods --selector app=client --output 'jsonpath={.items[0].spec.nodeName}')
  architecture=$(kubectl get node "$node" --output 'jsonpath={.status.nodeInfo.architecture}')
  CGO_ENABLED=0 GOOS=linux GOARCH=$architecture go build -C helm/test/load -buildvcs=false -o "$work/load"
  in_client sh -c 'cat >/tmp/load && chmod +x /tmp/load' <"$work/load"

  mkfifo "$work/input"
  in_client /tmp/load weft-gateway:8080 bob 'correct horse' <"$work/input" >"$work/counts" &
  load_pid=$!
  exec {input}>"$work/input"
  eventually grep -q started "$work/counts"

  before=$(pod_ids)
  local start=$SECONDS
  upgrade --set settings.limits.idle_time=6m
  eventually are_gone "$before"
  exec {input}>&-
  wait "$load_pid" || status=$?
  echo "    $(wc -l <<<"$before") pods were replaced in $((SECONDS - start)) s"
  sed '1d; s/^/    /' "$work/counts"
  ((status == 0)) || die "calls failed during the upgrade"
  is 4 grep -c ' passed, 0 failed$' "$work/counts"
  is 0 restarts
}
