# shellcheck shell=bash
# What must hold in both modes.

passes_helm_test() {
  step "helm test passes"
  says 'Phase: +Succeeded' helm test weft --namespace "$mesh" --logs
}

# may ACCOUNT VERB RESOURCE NAMESPACE
may() { kubectl auth can-i --as "system:serviceaccount:$mesh:$1" "$2" "$3" --namespace "$4" || true; }

hook_rights_are_gone() {
  local accounts
  accounts=$(k get serviceaccounts,roles,rolebindings --output name) && [[ $accounts != *make-secrets* ]]
}

has_least_rights() {
  step "no pod has rights on Secrets, and discovery sees only the namespaces that it watches"
  eventually hook_rights_are_gone
  local account verb
  for account in weft weft-discovery; do
    for verb in get list create; do is no may "$account" "$verb" secrets "$mesh"; done
  done
  is yes may weft-discovery watch pods "$shop"
  is no may weft-discovery watch pods default
  is no may weft-discovery delete pods "$shop"
  is no may weft watch pods "$shop"
}

# Whether the registry has exactly the pods of $shop that are there to stay.
registry_matches_pods() {
  local pods
  pods=$(kubectl --namespace "$shop" get pods --selector 'app in (echo, echo-next)' --output 'go-template=
    {{- range .items}}{{if not .metadata.deletionTimestamp -}}
      {{.metadata.namespace}}/{{.metadata.name}} {{index .metadata.labels "app.kubernetes.io/version"}}{{"\n"}}
    {{- end}}{{end}}' | sort)
  is "$1" grep -c . <<<"$pods" && is "$pods" instances echo
}

discovery_log() { k logs --selector 'app.kubernetes.io/component in (all, discovery)' --tail -1; }

# It needs a login, and leaves echo in $shop: two pods of v1, and one of v2.
discovers_services() {
  step "a Service that is not exposed joins, but the gateway does not reach it"
  backend "$shop" hidden hidden weft.io/service=hidden
  eventually says "^$shop/hidden-.* hidden$" instances hidden
  fails_with 'does not expose service' echo_version

  step "an exposed one is called through the gateway, with a login only"
  backend "$shop" echo v1 weft.io/service=echo weft.io/expose=true
  eventually registry_matches_pods 1
  eventually is v1 echo_version
  is v1 versions
  login='' fails_with Unauthenticated echo_version

  step "a Service in another namespace cannot take its name"
  backend "$rival" echo rival weft.io/service=echo weft.io/expose=true
  eventually says "WARN.*in $rival: the namespace $shop holds the name" discovery_log
  registry_matches_pods 1
  is v1 versions

  step "pods join and leave as they are scaled"
  backend "$shop" echo-next v2 weft.io/service=echo weft.io/expose=true
  kubectl --namespace "$shop" scale deployment/echo --replicas 3 >/dev/null
  eventually registry_matches_pods 4
  eventually is 'v1 v2' versions
  kubectl --namespace "$shop" scale deployment/echo --replicas 2 >/dev/null
  eventually registry_matches_pods 3
  eventually is 'v1 v2' versions
}

reloads_routes() {
  step "a new route and a split by the pods' versions restart no pod"
  local before
  before=$(pod_ids)
  upgrade --set-json 'settings.gateway.routes=[{"name": "closed", "match": "/demo.v1.EchoService/Collect",
    "to": "echo", "reply": {"code": "unavailable", "message": "Back at noon"}}]' --set settings.services.echo.split.v1=100
  eventually fails_with 'Back at noon' call demo.v1.EchoService/Collect '{}'
  eventually is v1 versions
  is "$before" pod_ids
  is 0 restarts

  step "a wrong route fails the upgrade with the reason, and changes nothing"
  fails_with 'give either .to. or .addresses.' upgrade --set-json 'settings.gateway.routes=[{"name": "lost", "match": "/a"}]'
  says 'Back at noon' k get configmaps --selector 'app.kubernetes.io/component in (all, gateway)' --output yaml
  eventually hook_rights_are_gone
}

scrape() {
  # shellcheck disable=SC2016
  k exec "service/weft-$1" -- sh -c 'wget -q -O - --header "authorization: Bearer $WEFT_READER_TOKEN" http://127.0.0.1:7401/metrics'
}

serves_metrics() {
  step "the reader token opens /metrics"
  says '^weft_gateway_connections ' scrape gateway
  says '^weft_discovery_instances' scrape discovery
}

# console METHOD, with $console_token, through the port that was forwarded last.
console() {
  curl --silent --show-error --fail-with-body --max-time 10 --noproxy '*' "http://$gateway/api/$1" --data '{}' \
    --header 'content-type: application/json' --header "authorization: Bearer $console_token"
}

console_shows_every_pod() {
  local pods pod
  pods=$(k get pods --selector app.kubernetes.io/name=weft --output 'jsonpath={.items[*].metadata.name}') && [[ $pods ]] || return
  for pod in $pods; do
    says "\"name\":\"$pod:7401\"[^}]*\"NODE_STATE_READY\"" console weft.admin.v1.MonitorService/ListNodes || return
  done
}

# It needs the service echo.
serves_the_console() {
  step "the console opens as the notes say, shows every pod, and reaches discovery, config and the queue"
  local notes command console_token
  notes=$(helm get notes weft --namespace "$mesh")
  console_token=$(bash -eo pipefail -c "$(grep '^  kubectl .* get secret ' <<<"$notes")")
  read -ra command < <(sed -n 's/^  \(kubectl .* port-forward .*\) 7401:/\1 :/p' <<<"$notes")
  weft config publish console.yml --file - <<<"published: $SECONDS" >/dev/null
  weft queue push console.jobs body </dev/null >/dev/null
  forward "${command[@]}"
  says '<title>' curl --silent --show-error --fail --max-time 10 --noproxy '*' "http://$gateway/"
  eventually console_shows_every_pod
  eventually says '"echo"' console weft.discovery.v1.DiscoveryService/ListServices
  eventually says '"console"' console weft.config.v1.ConfigService/ListApplications
  eventually says '"console.jobs"' console weft.queue.v1.DelayQueueService/Stats
  console_token=wrong fails_with A0300 console weft.admin.v1.MonitorService/ListNodes
}

serves_tls() {
  step "with certificates, the gateway and the mesh speak TLS"
  local new=(openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256) role names=IP:127.0.0.1
  for role in discovery config user queue admin; do names+=,DNS:weft-$role.$mesh.svc; done
  "${new[@]}" -subj /CN=ca -keyout "$work/ca.key" -out "$work/ca.crt" 2>"$work/openssl"
  "${new[@]}" -subj /CN=weft -keyout "$work/tls.key" -out "$work/tls.crt" -CA "$work/ca.crt" -CAkey "$work/ca.key" \
    -addext basicConstraints=CA:FALSE -addext "subjectAltName=$names" 2>"$work/openssl"
  k create secret generic certificate --from-file="$work"/{ca.crt,tls.crt,tls.key} >/dev/null
  local before
  before=$(pod_ids)
  upgrade --set tls.gatewaySecret=certificate,tls.meshSecret=certificate
  eventually are_gone "$before"
  passes_helm_test
  forward_gateway
  transport=(-cacert "$work/ca.crt")
  eventually is v1 echo_version
  serves_the_console
}

# are_gone POD_IDS
are_gone() {
  local now
  now=$(pod_ids) && ! grep -Fx "$1" <<<"$now"
}
