// Shared memory that has a path.
#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "system.h"

namespace offramp {
namespace {

// The agent may not chown a file, but may add a second user to its ACL.
int AllowUser(int fd, uid_t uid) {
  if (uid == geteuid()) return 0;
  const auto entry = [](uint16_t tag, uint16_t rights, uint32_t id = ACL_UNDEFINED_ID) {
    return posix_acl_xattr_entry{htole16(tag), htole16(rights), htole32(id)};
  };
  constexpr uint16_t kBoth = ACL_READ | ACL_WRITE;
  const struct {
    posix_acl_xattr_header header;
    posix_acl_xattr_entry entries[5];
  } list{{htole32(POSIX_ACL_XATTR_VERSION)},
         {entry(ACL_USER_OBJ, kBoth), entry(ACL_USER, kBoth, uid), entry(ACL_GROUP_OBJ, 0), entry(ACL_MASK, kBoth),
          entry(ACL_OTHER, 0)}};
  return fsetxattr(fd, "system.posix_acl_access", &list, sizeof list, 0);
}

// The file gets its name last, so that nobody finds it unlocked or with the wrong permissions.
Napi::Value CreateSharedFile(const Napi::CallbackInfo& info) {
  const std::string path = info[0].As<Napi::String>(), folder = path.substr(0, path.rfind('/'));
  const size_t length = ToSize(info[1]), uid = ToSize(info[2]);
  const int fd = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (fd < 0) throw SystemError(info.Env(), "making a file in " + folder, errno);
  const auto check = [&](int result, const char* step) {
    if (result == 0) return;
    const int error = errno;
    close(fd);
    throw SystemError(info.Env(), step + (" of a file in " + folder), error);
  };
  check(flock(fd, LOCK_SH), "taking the lock");
  check(ftruncate(fd, length), "setting the length");
  check(AllowUser(fd, uid), "setting the access list (POSIX ACL)");
  const std::string own = "/proc/self/fd/" + std::to_string(fd);
  check(linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW), "setting the name");
  return Napi::Number::New(info.Env(), fd);
}

}  // namespace

void ExportFiles(Napi::Env env, Napi::Object exports) {
  exports["createSharedFile"] = Napi::Function::New<CreateSharedFile>(env);
}

}  // namespace offramp
