// The rdma link. The device moves the bytes, and the side that granted them spends nothing. This folder needs
// rdma-core's headers, so it is built apart from the rest of the plane.
#pragma once

#include "../link.h"

namespace offramp::plane {

// Empty if libibverbs and librdmacm have loaded.
std::string WhyNoVerbs();

// `traffic_class` is the IP header's byte: a DSCP and two ECN bits.
std::shared_ptr<Link> MakeRdmaLink(uint8_t traffic_class);
// A direct lane, with a connection for each of `stripes` threads.
std::shared_ptr<Link> MakeRdmaLane(uint8_t traffic_class, uint32_t stripes);

}  // namespace offramp::plane
