server:
  address: 127.0.0.1
  port: @PORT@
  shutdown: immediate
  # By default Tomcat closes a connection after 100 requests.
  tomcat.max-keep-alive-requests: -1
logging.level.root: WARN
spring.main.banner-mode: "off"
spring.profiles.active: native #native
spring.cloud.config.server:
  git.uri: "file://@REPOSITORY@" #git
  git.default-label: main #git
  git.refresh-rate: 3600 #git
  native.search-locations: "file://@REPOSITORY@/" #native
  native.add-label-locations: false #native
