#include "head/providers/plan.h"

#include "common/file.h"

namespace covey::head {

Address AutoscalerPlan::AddressFor(const Address& listen) const {
  Address address = head_address.value_or(listen);
  if (address.IsWildcard()) address.host = HostName();
  if (address.port == 0) address.port = listen.port;
  return address;
}

}  // namespace covey::head
