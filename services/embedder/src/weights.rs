//! A safetensors file, read a tensor or a row at a time, so that it is never in memory whole.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::error::{Result, at};

const MAX_HEADER_BYTES: u64 = 1 << 20;
const FLOAT_BYTES: usize = size_of::<f32>();

pub(crate) struct Weights {
    path: PathBuf,
    file: File,
    /// Where the data begins.
    start: u64,
    tensors: HashMap<String, Tensor>,
}

/// The header's one entry that is no tensor has none of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Weights {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (file, mut length) = (File::open(path).map_err(at(path))?, [0; 8]);
        file.read_exact_at(&mut length, 0).map_err(at(path))?;
        let length = u64::from_le_bytes(length);
        let mut header = vec![0; length.min(MAX_HEADER_BYTES).try_into().map_err(at(path))?];
        file.read_exact_at(&mut header, 8).map_err(at(path))?;
        let tensors: HashMap<String, Tensor> = serde_json::from_slice(&header).map_err(at(path))?;
        let bare =
            |(name, tensor): (String, _)| (name.trim_start_matches("bert.").to_owned(), tensor);
        Ok(Self {
            path: path.to_owned(),
            file,
            start: 8 + length,
            tensors: tensors.into_iter().map(bare).collect(),
        })
    }

    /// All of a tensor, which must have this shape.
    pub(crate) fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let count = shape.iter().product();
        self.floats(self.find(name, |found| found == shape)?, 0, count)
    }

    /// One row of a matrix of this width.
    pub(crate) fn row(&self, name: &str, row: usize, width: usize) -> Result<Vec<f32>> {
        let has_row =
            |shape: &[usize]| matches!(shape, [rows, columns] if row < *rows && *columns == width);
        self.floats(self.find(name, has_row)?, row * width, width)
    }

    fn find(&self, name: &str, fits: impl Fn(&[usize]) -> bool) -> Result<&Tensor> {
        match self.tensors.get(name) {
            Some(tensor) if tensor.dtype != "F32" => {
                Err(at(&self.path)("its weights are not 32-bit floats"))
            }
            Some(tensor) if fits(&tensor.shape) => Ok(tensor),
            _ => Err(at(&self.path)(format!(
                "it has no `{name}` that suits the model's other files"
            ))),
        }
    }

    fn floats(&self, tensor: &Tensor, first: usize, count: usize) -> Result<Vec<f32>> {
        let mut bytes = vec![0; count * FLOAT_BYTES];
        let offset = self
            .start
            .saturating_add(tensor.data_offsets[0])
            .saturating_add((first * FLOAT_BYTES) as u64);
        self.file.read_exact_at(&mut bytes, offset).map_err(at(&self.path))?;
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }
}
