//! Configs and spreadsheets, read as people save them.
