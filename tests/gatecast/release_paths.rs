//! Every public module and item of the first release's libraries, by its path. The test is that this compiles:
//! an item that moves needs a `pub use` at its old path. Each module has a block, since names repeat.

#![allow(unused_imports, deprecated, reason = "naming each path is the test")]

const _: () = {
    use gatecast_desk::{ServeError, Server};
};
const _: () = {
    use gatecast_desk::export::{csv, ess};
};
const _: () = {
    use gatecast_edge::{Clock, Config, Gateway, InvalidConfig, Latest, ManualClock, StartError, Status};
};
const _: () = {
    use gatecast_edge::cli::main;
};
const _: () = {
    use gatecast_files::printable;
};
const _: () = {
    use gatecast_files::config::{
        ConfigError, MAX_CONFIG_BYTES, Problem, Problems, UnknownWord, deserialize_quoted_or_bare,
        deserialize_word, load, load_for_validation, parse, word,
    };
};
const _: () = {
    use gatecast_files::number::{DecimalMark, NumberError, parse};
};
const _: () = {
    use gatecast_files::sheet::{
        Header, MAX_ROW_BYTES, Options, Row, Sheet, SheetError, check_encoding, fold,
    };
};
const _: () = {
    use gatecast_forecast::{
        Actual, Asset, AssetReading, BacktestOptions, BaseModel, BasePeriod, Basis, CORRECTION_HORIZON,
        CapacityChange, Correction, Correlation, DEFAULT_GATE_NAME, Errors, ForecastRow, Gate, GateRule,
        HISTORY, HeldOut, History, Inputs, LEAST_SCORED_COVERAGE, Market, Model, ModelError, Mount, NextGate,
        Outage, OutageKind, Output, Period, Plant, QUANTILES, RUN_LOOKBACK, Scorecard, Scores, Site,
        SolarPlant, TELEMETRY_GRACE, TRAINING_HISTORY, Tracker, Training, Vintage, WEATHER_REACH,
        WeatherPoint, WeatherRun, WindPlant, actual, backtest, base_forecast, forecast, is_curtailed,
        lead_bucket, outages_in_force, portfolio, report_html, site_outputs, train,
    };
};
const _: () = {
    use gatecast_intake::{
        BadRow, Cause, Collected, DateOrder, DecimalMark, Error, FeedReport, KnownAssets, Landed,
        LandedSince, Mapping, Outage, OutageKind, Plant, Progress, RunSink, Sink, SinkError, SiteKind,
        SiteLocation, Stamp, Summary, Telemetry, TelemetryFiles, UnknownZone, UnreadableTime, Values,
        Weather, WeatherConfig, Zone, parse_time, read_nwp, read_outages, read_telemetry,
    };
};
const _: () = {
    use gatecast_intake::grib::{GribProblem, is_grib, read, watch};
};
const _: () = {
    use gatecast_intake::open_meteo::{Client, FetchError};
};
const _: () = {
    use gatecast_intake::shift::{Hourly, Shift, SolarNoon};
};
const _: () = {
    use gatecast_jobs::{
        Config, Error, Job, Maintained, Report, Result, Runner, Trigger, UnknownTrigger, maintain,
        outages_in_force, run, stage,
    };
};
const _: () = {
    use gatecast_jobs::audit::{Event, record, record_policy, record_segment};
};
const _: () = {
    use gatecast_jobs::broker::{BrokerError, Delivery, Message, Queue};
};
const _: () = {
    use gatecast_jobs::check::{Finding, Verdict, check};
};
const _: () = {
    use gatecast_jobs::clock::{Clock, wall_time};
};
const _: () = {
    use gatecast_jobs::config::{
        Config, ConfigError, Ess, Portfolio, Role, ServeSettings, Site, Subject, parse_time,
    };
};
const _: () = {
    use gatecast_jobs::heavy::{
        Backtest, Done, Outcome, Plan, PlanError, Task, Trained, commit, locally, plan, work,
    };
};
const _: () = {
    use gatecast_jobs::import::{
        Files, Import, Imported, Mode, import_nwp, import_outages, import_telemetry,
    };
};
const _: () = {
    use gatecast_jobs::init::{InitError, Plant, Starter};
};
const _: () = {
    use gatecast_jobs::lake::{
        Blob, Column, Filter, Lake, LakeError, Location, Region, Row, Snapshot, Span, StoredFile, Table,
        TableDef, Text, Time, if_exists,
    };
};
const _: () = {
    use gatecast_jobs::lineage::{
        Batches, Emitter, Explanation, Flow, Source, UnknownColumn, explain, flows, mermaid, tree,
    };
};
const _: () = {
    use gatecast_jobs::schedule::{Quantile, Request, Schedule, ScheduleError, export, in_force};
};
const _: () = {
    use gatecast_jobs::show::{Cell, Rows, has_sites, keys_of, show, show_known};
};
const _: () = {
    use gatecast_jobs::status::{
        Alert, GatewayStatus, LastRun, MISSED_GATES_COUNTED_FOR, SiteStatus, Status, spell, status,
    };
};
const _: () = {
    use gatecast_jobs::steps::{Rule, Step, in_order};
};
const _: () = {
    use gatecast_jobs::tables::{
        ALL, Actual, Audit, BaseForecast, FarForecast, Forecast, ForecastError, Gap, Gateway, LatestForecast,
        Model, Outage, PortfolioForecast, Publication, Reading, Rejected, Run, Scheduled, SiteOutput,
        Telemetry, Token, UnknownTable, Weather, named,
    };
};
const _: () = {
    use gatecast_jobs::tokens::{TokenError, create, hash, list, revoke};
};
const _: () = {
    use gatecast_jobs::vintages::{MissedGate, Moment, Publications, current};
};
const _: () = {
    use gatecast_jobs::vintages::members::since;
};
const _: () = {
    use gatecast_jobs::weather::{Fetched, WeatherError, fetch};
};
const _: () = {
    use gatecast_plant_sim::{Broker, Error, Plant, Site, WINDOW};
};
const _: () = {
    use gatecast_wire::{
        Batch, BatchId, BrokerConfig, BrokerError, BrokerUrl, ClockState, DecodeError, DeviceStatus,
        EncodeError, Gap, GapCause, Heartbeat, MessageError, Point, Quality, Receipt, Secret, SecretError,
        SpoolStatus, limits,
    };
};
const _: () = {
    use gatecast_wire::signals::{
        AVAILABLE, IRRADIANCE_WM2, KNOWN, POWER_KW, POWER_LIMIT_KW, TEMPERATURE_C, WIND_DIRECTION_DEG,
        WIND_SPEED_MS,
    };
};
const _: () = {
    use gatecast_wire::topics::{
        BATCH_FILTER, HEARTBEAT_FILTER, InvalidId, Kind, MARKER, batch, heartbeat, parse, receipt,
        validate_id,
    };
};
