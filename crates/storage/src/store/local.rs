//! Files on a disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tempfile::TempPath;

use super::{Listed, Output, Unstaged, exists_already};
use arrowmask_core::{Error, Result};

/// The path with links followed, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |above: &Path| {
        Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?).components().collect())
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
}

fn listed(name: String, metadata: &fs::Metadata, is_linked: bool) -> Listed {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Listed {
        name,
        size: metadata.len(),
        version: format!("{}-{}", metadata.len(), modified.unwrap_or_default().as_nanos()),
        is_linked,
    }
}

pub fn file(path: &Path) -> Result<Option<Listed>> {
    match fs::metadata(path) {
        Ok(metadata) => Ok((!metadata.is_dir()).then(|| listed(String::new(), &metadata, false))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        // Windows says so of a pattern.
        Err(error) if cfg!(windows) && error.kind() == ErrorKind::InvalidFilename => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn list(root: &Path) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    let mut folders = if root.is_dir() { vec![(String::new(), false)] } else { Vec::new() };
    while let Some((folder, is_below_link)) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let name = entry
                .file_name()
                .into_string()
                .map_err(|_| Error::storage("a file's name is not valid Unicode; rename it"))?;
            let is_link = entry.file_type()?.is_symlink();
            let metadata = if is_link { fs::metadata(entry.path()) } else { entry.metadata() }?;
            let is_linked = is_link || is_below_link;
            if metadata.is_dir() {
                folders.push((format!("{folder}{name}/"), is_linked));
            } else {
                files.push(listed(format!("{folder}{name}"), &metadata, is_linked));
            }
        }
    }
    Ok(files)
}

pub fn create(path: &Path) -> Result<Box<dyn Output>> {
    let existing = fs::metadata(path).ok();
    match &existing {
        Some(metadata) if metadata.is_dir() => {
            return Err(Error::policy("it is a folder; name a file inside it"));
        }
        // A device or a named pipe must be written to, not replaced.
        Some(metadata) if !metadata.is_file() => {
            return Ok(Box::new(Unstaged(File::options().write(true).open(path)?)));
        }
        _ => {}
    }
    // Windows renames a path of over 260 characters only in its resolved form.
    let resolves = existing.is_some() || cfg!(windows);
    let target = if resolves { resolved(path) } else { std::path::absolute(path)? };
    let (file, name, made) = match nameless_near(&target) {
        Some(file) => (file, None, Made::default()),
        None => {
            let made = Made::above(&target)?;
            let (file, name) = beside(&target, |path| File::create_new(path))?;
            (file, Some(name), made)
        }
    };
    if let Some(metadata) = existing {
        file.set_permissions(metadata.permissions())?;
    }
    Ok(Box::new(Staged { file: BufWriter::with_capacity(64 << 10, file), name, target, made }))
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(Path::new("."))
}

/// Missing folders are made only at the commit, so that a kill leaves nothing.
fn nameless_near(target: &Path) -> Option<File> {
    nameless::create(folder_of(target))
        .or_else(|| nameless::create(target.ancestors().skip(1).find(|above| above.is_dir())?))
}

const STAGED: (&str, &str) = (".arrowmask-", ".tmp");

/// How the hidden names of one target begin.
fn staged_prefix(target: &Path) -> String {
    let name = target.file_name().unwrap_or_default();
    format!("{}{:08x}-", STAGED.0, crc32fast::hash(name.as_encoded_bytes()))
}

/// Has `make` put something under a new hidden name beside `target`.
fn beside<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    let (prefix, mut builder) = (staged_prefix(target), tempfile::Builder::new());
    let named = builder.prefix(&prefix).suffix(STAGED.1).make_in(folder_of(target), make)?;
    Ok(named.into_parts())
}

/// Whether this is a file that was on its way to another name when its job was killed.
pub fn is_leftover(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|own| own.starts_with(STAGED.0) && own.ends_with(STAGED.1))
}

/// Deletes what killed jobs have left of their attempts at `path`.
pub fn sweep(path: &Path) -> Result<()> {
    let target = resolved(path);
    // A new file then never had another name, and its folder may be long to list.
    if !target.exists() && nameless_near(&target).is_some() {
        return Ok(());
    }
    let prefix = staged_prefix(&target);
    let entries = folder_of(&target).read_dir().into_iter().flatten().flatten();
    Ok(entries
        .filter(|entry| entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix)))
        .try_for_each(|entry| fs::remove_file(entry.path()))?)
}

/// New folders, innermost first, which go again unless a file comes to stay.
#[derive(Default)]
struct Made(Vec<PathBuf>);

impl Made {
    fn above(target: &Path) -> io::Result<Self> {
        let missing = target.ancestors().skip(1).take_while(|above| !above.exists());
        let made = Self(missing.map(Path::to_owned).collect());
        made.0.first().map_or(Ok(()), fs::create_dir_all).map(|()| made)
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}

struct Staged {
    file: BufWriter<File>,
    /// Where the file system cannot hold a file with no name.
    name: Option<TempPath>,
    target: PathBuf,
    made: Made,
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Output for Staged {
    fn commit(mut self: Box<Self>, replace: bool) -> Result<()> {
        self.file.flush()?;
        let (file, target) = (self.file.get_ref(), &self.target);
        let is_taken = if self.name.is_some() {
            target.exists()
        } else {
            let mut linked = nameless::link(file, target);
            if linked.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                linked = fs::create_dir_all(folder_of(target))
                    .and_then(|()| nameless::link(file, target));
            }
            match linked {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => true,
                other => return Ok(other?),
            }
        };
        if is_taken && !replace {
            return Err(exists_already());
        }
        // The old file may be the only other copy, so the new one must survive a power cut first.
        // Network file systems, which have no nameless files, report a full disk only now.
        let synced = file.sync_all();
        // That is a full flush there, which network shares refuse.
        #[cfg(target_os = "macos")]
        let synced = synced.or_else(|_| rustix::fs::fsync(file).map_err(io::Error::from));
        synced?;
        let name = match self.name.take() {
            Some(name) => name,
            None => beside(target, |path| nameless::link(file, path))?.1,
        };
        drop(self.file);
        // Hadoop keeps a checksum beside each local file, and would refuse the new one over it.
        let checksum = format!(".{}.crc", target.file_name().unwrap_or_default().display());
        let _ = fs::remove_file(target.with_file_name(checksum));
        name.persist(target).map_err(io::Error::from)?;
        self.made.0.clear();
        Ok(())
    }
}

/// Files that have no name until they are whole, so that even a killed process leaves nothing.
#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;
    use std::sync::LazyLock;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    pub fn create(folder: &Path) -> Option<File> {
        static CAN_LINK: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").exists());
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let opened = CAN_LINK.then(|| rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)));
        opened?.ok().map(File::from)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, handle, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
