// The defaults of `offramp certs` and `offramp enroll`.

/** Where `offramp certs init` makes a CA. */
export const LOCAL_CA_FOLDER = "offramp-ca";
/** Where `offramp enroll token` makes a CA, and the folder that offramp-ca.service serves. */
export const SYSTEM_CA_FOLDER = "/etc/offramp/ca";
export const CA_NAME = "Offramp cluster";
export const CA_DAYS = 7300;
export const NODE_DAYS = 1825;
