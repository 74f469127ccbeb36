// What `offramp certs` and `offramp enroll` assume of a CA unless they are told.

/** Where `offramp certs init` makes one. */
export const LOCAL_CA_FOLDER = "offramp-ca";
/** Where `offramp enroll token` makes one, and the folder that offramp-ca.service serves. */
export const SYSTEM_CA_FOLDER = "/etc/offramp/ca";
export const CA_NAME = "Offramp cluster";
export const CA_DAYS = 7300;
export const NODE_DAYS = 1825;
