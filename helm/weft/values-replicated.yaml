# Two replicas of each role. Make the two Secrets first, each with its URL under the key `url`.
mode: replicated
database:
  existingSecret: weft-database
redis:
  existingSecret: weft-redis
