// The system calls that Node lacks. Policy stays in TypeScript; see ../system.ts for each function's contract.
#pragma once

#include <napi.h>

#include <string>

namespace offramp {

void ExportFiles(Napi::Env env, Napi::Object exports);
void ExportMemory(Napi::Env env, Napi::Object exports);
void ExportNotify(Napi::Env env, Napi::Object exports);
void ExportPeers(Napi::Env env, Napi::Object exports);
void ExportScheduling(Napi::Env env, Napi::Object exports);
void ExportSockets(Napi::Env env, Napi::Object exports);
void ExportWatch(Napi::Env env, Napi::Object exports);

// An Error with `errno` set, as Node's own are.
Napi::Error SystemError(Napi::Env env, const std::string& call, int error);

int ToInt(const Napi::Value& value);
size_t ToSize(const Napi::Value& value);

}  // namespace offramp
