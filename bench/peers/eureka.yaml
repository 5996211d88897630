server:
  address: 127.0.0.1
  port: @PORT@
  shutdown: immediate
  tomcat:
    # By default Tomcat closes a connection after 100 requests.
    max-keep-alive-requests: -1
    # No request waits for anything, so on one core more threads only add switches.
    threads: {max: 4, min-spare: 4}
    accept-count: 4096
logging.level.root: WARN
spring.main.banner-mode: "off"
eureka:
  # Alone: the only peer that it knows is itself, so it copies nothing.
  instance.hostname: 127.0.0.1
  client:
    register-with-eureka: false
    fetch-registry: false
    service-url.defaultZone: http://127.0.0.1:@PORT@/eureka/
  server:
    my-url: http://127.0.0.1:@PORT@/eureka/
    wait-time-in-ms-when-sync-empty: 0
    # By default a poll sees a change up to 30 s late.
    use-read-only-response-cache: false
    # Like the others, it drops an instance whose lease ran out.
    enable-self-preservation: false
    eviction-interval-timer-in-ms: 5000
