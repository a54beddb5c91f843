/* Preloaded into adbd: refuses vsock, which no network namespace confines, and binds to loopback. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

int socket(int domain, int type, int protocol) {
  if (domain == AF_VSOCK) {
    errno = EAFNOSUPPORT;
    return -1;
  }
  return ((int (*)(int, int, int))dlsym(RTLD_NEXT, "socket"))(domain, type, protocol);
}

int bind(int descriptor, const struct sockaddr *address, socklen_t length) {
  static const unsigned char mapped_loopback[16] = {[10] = 0xff, 0xff, 127, 0, 0, 1};
  struct sockaddr_storage copy;
  memcpy(&copy, address, length);
  if (address->sa_family == AF_INET)
    ((struct sockaddr_in *)&copy)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (address->sa_family == AF_INET6)
    memcpy(&((struct sockaddr_in6 *)&copy)->sin6_addr, mapped_loopback, 16);
  return ((int (*)(int, const void *, socklen_t))dlsym(RTLD_NEXT, "bind"))(descriptor, &copy, length);
}
