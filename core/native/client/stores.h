// Holds an ArrayBuffer's memory. A reference to the buffer is not enough, because a transfer moves the memory to
// another object, which may then be garbage-collected.
//
// Node-API has no handle on the memory, but Node exports V8's, which has had this signature since Node 14.
#pragma once

#include <dlfcn.h>
#include <napi.h>

#include <memory>

namespace offramp::client {

// A std::shared_ptr<v8::BackingStore>.
using Store = std::shared_ptr<void>;
// v8::ArrayBuffer::GetBackingStore. A napi_value is a v8::Local, which is the `this` of V8's methods.
using StoreGetter = Store (*)(napi_value);

// Returns null unless Node exports the getter and uses the same std::shared_ptr as this addon. A symbol does not encode
// its return type, so the check looks up a function that takes a shared_ptr.
inline StoreGetter FindStoreGetter() {
#ifdef __GLIBCXX__
  if (dlsym(RTLD_DEFAULT, "_ZN2v811ArrayBuffer3NewEPNS_7IsolateESt10shared_ptrINS_12BackingStoreEE")) {
    return reinterpret_cast<StoreGetter>(dlsym(RTLD_DEFAULT, "_ZN2v811ArrayBuffer15GetBackingStoreEv"));
  }
#endif
  return nullptr;
}

inline const StoreGetter kStoreGetter = FindStoreGetter();

inline Store StoreOf(Napi::Uint8Array array) {
  napi_value buffer;
  const napi_status status = napi_get_typedarray_info(array.Env(), array, nullptr, nullptr, nullptr, &buffer, nullptr);
  if (status != napi_ok) throw Napi::Error::New(array.Env());
  return kStoreGetter ? kStoreGetter(buffer) : nullptr;
}

}  // namespace offramp::client
