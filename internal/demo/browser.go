package demo

import (
	"os"
	"os/exec"
	"runtime"
)

// OpenBrowser shows a page on the desktop, if there is one. It reports no failure, since the URL is printed anyway.
func OpenBrowser(url string) {
	var cmd *exec.Cmd
	switch {
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", url)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		cmd = exec.Command("xdg-open", url)
	default:
		return // xdg-open would start a text browser in the demo's terminal
	}
	go func() { _ = cmd.Run() }() // some openers last as long as the browser does
}
