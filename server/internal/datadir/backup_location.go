package datadir

import "encoding/json"

// BackupLocation is where the scheduled backups were last written.
type BackupLocation struct {
	Dir string `json:"dir"`
	// MountPoint is that of the directory's file system.
	MountPoint string `json:"mountPoint"`
}

// BackupLocation returns the zero value if none is recorded, or the record cannot be read.
func (d *Dir) BackupLocation() (location BackupLocation) {
	content, err := d.Read(BackupDisk)
	if err != nil || json.Unmarshal(content, &location) != nil {
		return BackupLocation{}
	}
	return location
}

// SetBackupLocation records the location for the next start, and for a restore.
func (d *Dir) SetBackupLocation(location BackupLocation) error {
	content, _ := json.Marshal(location) // strings always encode
	return d.Write(BackupDisk, append(content, '\n'))
}
