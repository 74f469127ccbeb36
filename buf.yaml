version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # Services carry the field's own nouns: Node, Collectives.
    - SERVICE_SUFFIX
# Against proto/released.binpb: the public protos of the last release. test/long/packaging/released.test.ts has the command that makes it.
breaking:
  use: [WIRE_JSON, RPC_NO_DELETE, PACKAGE_SERVICE_NO_DELETE]
