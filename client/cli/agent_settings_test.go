package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// agentWith returns the agent's settings as text, or the error, for one variable.
func agentWith(t *testing.T, variable, value string) string {
	t.Setenv(variable, value)
	defer t.Setenv(variable, "")
	flags := Agent().Flags
	in, err := parse(flags, nil)
	if err != nil {
		t.Fatal(err)
	}
	config, err := agentConfig(in, flags)
	if err != nil {
		return "refused: " + err.Error()
	}
	return fmt.Sprintf("%+v", config)
}

func TestWhiteSpaceAroundAnAgentsSettingChangesNothing(t *testing.T) {
	for variable, value := range map[string]string{
		"CORACLE_SERVER": "https://a:1,https://b:1", "CORACLE_DATA_DIR": "/var/lib/my agent", "CORACLE_TOKEN": "t", "CORACLE_NAME": "n",
		"CORACLE_LABEL": "a=b,c=d", "CORACLE_ADVERTISE_ADDRESS": "eth0", "CORACLE_CHECK_INTERVAL": "7s",
		"CORACLE_ADVERTISE": "a=1/,b=2/health?full=1&depth=2,c=3/x;session=abc,d=4/id=5",
	} {
		got, want := agentWith(t, variable, " "+value+"\r"), agentWith(t, variable, value)
		if got != want || strings.HasPrefix(got, "refused") {
			t.Errorf("%s: got %s, want %s", variable, got, want)
		}
	}
}

func TestAnAgentsSettingThatSaysSomethingElseIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"$OLD", "old\r"} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		variable, says string
		values         []string
	}{
		{"CORACLE_DATA_DIR", "in full", []string{"~/a", "$HOME/a", "/a/${B}", "/a/{{b}}", `"/a"`, "/a # b", "%S/a", "--name", "\ufeff/a"}},
		{"CORACLE_DATA_DIR", `write "./$OLD/a"`, []string{"$OLD/a"}},
		{"CORACLE_DATA_DIR", "rename it", []string{"old\r"}},
		{"CORACLE_ADVERTISE", "commas", []string{
			"web=8080/;mqtt=1883", "web=8080/a?b=c;mqtt=1883", "web=8080/|mqtt=1883", "web=8080/&mqtt=1883/x", "web=8080/ mqtt=1883",
			"web=8080/\u00a0mqtt=1883", "web=8080/，mqtt=1883", "web=8080/;", "web=8080;mqtt=1883", "web=8080/ # site",
		}},
		{"CORACLE_SERVER", "commas", []string{"https://a:1;https://b:1", "https://a:1 https://b:1"}},
		{"CORACLE_LABEL", "commas", []string{"a=b;c=d", "a=b # c"}},
		{"CORACLE_LABELS", "write CORACLE_LABEL", []string{"a=b"}},
		{"CORACLE_CHECK_INTERVAL", "such as 5s", []string{"5"}},
	} {
		for _, value := range c.values {
			if got := agentWith(t, c.variable, value); !strings.HasPrefix(got, "refused") || !strings.Contains(got, c.says) {
				t.Errorf("%s=%q: %s", c.variable, value, got)
			}
		}
	}
	if got := agentWith(t, "CORACLE_DATA_DIR", "./$OLD/a"); !strings.Contains(got, "DataDir:./$OLD/a ") {
		t.Error(got)
	}
}
