//! Writes a table in any format.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use serde_json::{Map, Value};

use super::Batches;
use crate::files::Options;
use crate::files::formats::{Format, TextWriter, avro, csv, parquet, xml};
use arrowmask_core::column::types;
use arrowmask_core::{Error, Result};
use arrowmask_storage::pipeline::in_order;

/// Batches on their way to a file, each changed on one of several threads.
pub struct Writing<'a> {
    pub batches: Batches,
    pub change: &'a (dyn Fn(RecordBatch) -> Result<RecordBatch> + Sync),
    /// The schema after the change.
    pub schema: SchemaRef,
    pub threads: usize,
}

impl Writing<'_> {
    /// Gives the number of rows.
    pub fn each<T: Send>(
        mut self,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<usize> {
        let mut rows = 0;
        let next = || {
            let (first, batch) = (rows + 1, self.batches.next().transpose()?);
            rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
            Ok(batch.map(|batch| (first, batch)))
        };
        let work = |(first, batch)| {
            (self.change)(batch).and_then(&encode).map_err(|error| error.map_row(|row| first + row))
        };
        in_order(self.threads, 2 * self.threads, next, work, write)?;
        Ok(rows)
    }
}

pub fn write(
    writing: Writing,
    format: Format,
    gzip: bool,
    options: &Options,
    output: &mut (dyn Write + Send),
) -> Result<usize> {
    let names: Vec<String> =
        writing.schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = foldhash::HashSet::default();
    if let (Format::Json | Format::Xml | Format::Avro, Some(name)) =
        (format, names.iter().find(|name| !seen.insert(*name)))
    {
        return Err(Error::policy(
            "two columns have this name, and the format can hold only one; rename the other",
        )
        .in_column(name));
    }
    let row_tag = options.row_tag.as_deref().unwrap_or("row");
    let dialect = csv::given_dialect(options, format.separator())?;
    let null = options.null.as_deref().unwrap_or_default();
    let write_line = |line: &mut Vec<u8>, cells: Vec<Value>| {
        for (position, cell) in cells.iter().enumerate() {
            line.extend((position > 0).then_some(dialect.separator));
            if cell.is_null() {
                line.extend(null.bytes())
            } else {
                dialect.write(line, spelling(cell).as_bytes(), cell == null)
            }
        }
        line.push(b'\n');
    };
    let (mut start, mut end) = (Vec::new(), Vec::new());
    match format {
        Format::Parquet => return parquet::write(writing, options, output),
        Format::Avro => return avro::write(writing, options, output),
        Format::Csv | Format::Tsv if !options.no_header => {
            write_line(&mut start, names.iter().map(|name| name.as_str().into()).collect())
        }
        Format::Xml => {
            (start, end) = (b"<?xml version=\"1.0\"?>\n<rows>\n".into(), b"</rows>\n".into())
        }
        _ => {}
    }
    let writer = TextWriter::new(gzip, options)?;
    let encode = |batch: RecordBatch| {
        let mut columns = batch
            .columns()
            .iter()
            .map(|column| Ok(values(column)?.into_iter()))
            .collect::<Result<Vec<_>>>()?;
        let mut text = Vec::new();
        for row in 0..batch.num_rows() {
            let cells = columns.iter_mut().map(|column| column.next().unwrap_or_default());
            if matches!(format, Format::Csv | Format::Tsv) {
                write_line(&mut text, cells.collect());
                continue;
            }
            let record = Value::Object(names.iter().cloned().zip(cells).collect());
            match format {
                Format::Xml => {
                    write_element(&mut text, row_tag, &record).map_err(|error| error.at_row(row))?
                }
                _ => text.extend(record.to_string().bytes()),
            }
            text.push(b'\n');
        }
        writer.encode(text)
    };
    output.write_all(&writer.encode(start)?)?;
    let rows = writing.each(encode, |piece| Ok(output.write_all(&piece)?))?;
    output.write_all(&writer.encode(end)?)?;
    Ok(rows)
}

fn spelling(value: &Value) -> std::borrow::Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}

/// A column as JSON values. Bytes are base64.
fn values(array: &ArrayRef) -> Result<Vec<Value>> {
    let array = types::cast(array, types::decoded(array.data_type()))?;
    let nulls = array.logical_nulls();
    let each = |value: &mut dyn FnMut(usize) -> Result<Value>| {
        (0..array.len())
            .map(|row| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    Ok(Value::Null)
                } else {
                    value(row)
                }
            })
            .collect()
    };
    match array.data_type() {
        DataType::Boolean => each(&mut |row| Ok(array.as_boolean().value(row).into())),
        DataType::Struct(fields) => {
            let mut columns =
                array.as_struct().columns().iter().map(values).collect::<Result<Vec<_>>>()?;
            each(&mut |row| {
                Ok(fields
                    .iter()
                    .zip(&mut columns)
                    .map(|(field, column)| (field.name().clone(), column[row].take()))
                    .collect::<Map<_, _>>()
                    .into())
            })
        }
        DataType::Map(..) => each(&mut |row| {
            let entries = array.as_map().value(row);
            let keys = values(entries.column(0))?;
            Ok(keys
                .iter()
                .map(|key| spelling(key).into_owned())
                .zip(values(entries.column(1))?)
                .collect::<Map<_, _>>()
                .into())
        }),
        list if list.is_nested() && types::children(list).len() == 1 => {
            let lists =
                types::cast(&array, &DataType::LargeList(types::children(list)[0].clone()))?;
            each(&mut |row| Ok(values(&lists.as_list::<i64>().value(row))?.into()))
        }
        other => {
            let texts = types::spelt(&array)?;
            let number = |text: &str| other.is_numeric().then(|| text.parse().ok()).flatten();
            each(&mut |row| {
                Ok(number(texts.value(row)).map_or_else(|| texts.value(row).into(), Value::Number))
            })
        }
    }
}

fn write_element(output: &mut Vec<u8>, name: &str, value: &Value) -> Result<()> {
    let checked = |name: &str| {
        let is_valid = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        is_valid.then(|| name.to_owned()).ok_or_else(|| {
            Error::policy("a field's name is not a valid XML name; rename it with --select")
        })
    };
    let text = |output: &mut Vec<u8>, value: &Value, quote| {
        let text = spelling(value);
        if text.chars().any(|character| character < ' ' && !"\t\n\r".contains(character)) {
            return Err(Error::data("the value has a control character, which XML cannot hold")
                .in_column(name));
        }
        let controls = text.contains(['\r', '\n', '\t']);
        xml::escape(output, text.as_bytes(), xml::Style { quote, controls, ascii: false });
        Ok(())
    };
    let fields = match value {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            return items.iter().try_for_each(|item| write_element(output, name, item));
        }
        other => other.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()),
    };
    write!(output, "<{}", checked(name)?)?;
    for (attribute, value) in
        fields.clone().filter_map(|(name, value)| Some((name.strip_prefix('@')?, value)))
    {
        write!(output, " {}=\"", checked(attribute)?)?;
        text(output, value, Some(b'"'))?;
        output.push(b'"');
    }
    output.push(b'>');
    for (child, value) in fields.filter(|(name, _)| !name.starts_with('@')) {
        if child == "#text" {
            text(output, value, None)
        } else {
            write_element(output, child, value)
        }?;
    }
    if !value.is_object() {
        text(output, value, None)?;
    }
    Ok(write!(output, "</{name}>")?)
}
