version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # Services carry the field's own nouns: Node, Collectives.
    - SERVICE_SUFFIX
breaking:
  use: [FILE]
