pub mod audit;
pub mod files;
