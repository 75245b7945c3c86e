package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// Family is a child with its descendants: a job that ends when its handle is closed.
type Family struct {
	job  windows.Handle
	kill func()
}

// Guard has nothing to do here: Windows closes a job's handle however this process ends.
func Guard() {}

// UserShell is the program that a person's terminal would run.
func UserShell() string { return cmp.Or(os.Getenv("ComSpec"), "cmd.exe") }

// wrapBatchScript makes cmd.exe run a .cmd or .bat script, with the quoting that it needs.
func wrapBatchScript(cmd *exec.Cmd) error {
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".cmd" && ext != ".bat" {
		return nil
	}
	line, err := batchLine(cmd.Path, cmd.Args[1:])
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: line}
		cmd.Path, err = exec.LookPath(UserShell())
	}
	return err
}

// Shell prepares a command line for cmd.exe, as [Command] does.
func Shell(line string, env map[string]string, dir string) (*exec.Cmd, error) {
	cmd, err := Command([]string{UserShell()}, env, dir)
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`}
	}
	return cmd, err
}

// Start runs cmd, which stays suspended until it is in the job. It calls start, which is usually
// cmd.Start, to do so. The caller must kill or release the family in the end.
func Start(cmd *exec.Cmd, start func() error) (*Family, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	f := &Family{job: job, kill: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	err = f.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if cmd.Stdout != nil && cmd.Stdout != os.Stdout { // it is on pipes, and must not share our console
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_NO_WINDOW
	}
	if err == nil {
		err = start()
	}
	if err == nil {
		if err = assignAndResume(job, cmd.Process.Pid); err != nil {
			err = errors.Join(err, cmd.Process.Kill())
			_, _ = cmd.Process.Wait()
		}
	}
	if err != nil {
		f.Kill()
		return nil, err
	}
	return f, nil
}

// assignAndResume puts a suspended process in the job, and lets it run.
func assignAndResume(job windows.Handle, pid int) error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return fmt.Errorf("the process could not be resumed: %w", windows.NTStatus(status))
	}
	return nil
}

// Terminate has no gentler form than Kill here.
func (f *Family) Terminate() { f.kill() }

// Kill ends the family.
func (f *Family) Kill() { f.kill() }

// Release lets the family outlive this process. It takes the place of Kill.
func (f *Family) Release() {
	_ = f.setLimits(0) // if that fails, the family ends here
	f.kill()
}

func (f *Family) setLimits(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(f.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}
