# All that can be turned off, with a volume that is there already.
checkSettings: false
tokens: {existingSecret: own-tokens}
keys: {existingSecret: own-keys}
persistence: {existingClaim: own-data}
kubernetes: {enabled: false}
networkPolicy: {enabled: false}
settings:
  gateway:
    defaults: {auth: null}
