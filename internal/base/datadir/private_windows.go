package datadir

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// restrict leaves a file or a directory open to its user and the system alone. Windows ignores modes
// such as 0600: a new file takes its directory's access list, which outside the user's profile
// usually lets every user read. What is made in a restricted directory inherits the restriction.
func restrict(path string) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	// P protects the list from inheriting. Each A allows all access (FA) to files (OI) and folders (CI) below.
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	const what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	err = windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, what, nil, nil, list, nil)
	if errors.Is(err, windows.ERROR_NOT_SUPPORTED) { // FAT and some network drives have no access lists
		return nil
	}
	return err
}

// replace renames a file over another. Windows refuses that while any program, such as another
// bridge-client or a virus scanner, has either file open, so it tries for two seconds.
func replace(written, path string) error {
	deadline := time.Now().Add(2 * time.Second)
	for {
		err := os.Rename(written, path)
		inUse := errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_SHARING_VIOLATION)
		if !inUse || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
