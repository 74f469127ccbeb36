version: v2
clean: true
plugins:
  # The 1.x line of ts-proto is the one that codes messages with protobufjs.
  - local: protoc-gen-ts_proto
    out: proto/gen
    strategy: all
    opt:
      - esModuleInterop=true
      - importSuffix=.js
      - oneof=unions
      - useOptionals=messages
      - useExactTypes=false
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - exportCommonSymbols=false
      - outputJsonMethods=false
      - outputServices=grpc-js
