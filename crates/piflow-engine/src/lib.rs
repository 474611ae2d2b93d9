//! Runs a plan: the driver, the journal, attempts and the jail.
