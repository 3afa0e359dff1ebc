//! The Delta lake, its tables, and the jobs that fill them.
