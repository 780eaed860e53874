package openai_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"reflect"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const formType = "multipart/form-data; boundary=cut"

func writeForm(fields ...string) []byte {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary("cut")
	for i := 0; i < len(fields); i += 2 {
		_ = w.WriteField(fields[i], fields[i+1])
	}
	w.Close()
	return body.Bytes()
}

func readForm(body []byte) (map[string][]string, error) {
	fields := map[string][]string{}
	for r := multipart.NewReader(bytes.NewReader(body), "cut"); ; {
		part, err := r.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a form that was cut short
			return fields, nil
		} else if err != nil {
			return nil, err
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		fields[part.FormName()] = append(fields[part.FormName()], string(value))
	}
}

func FuzzFormsAgreeWithTheStandardLibrary(f *testing.F) {
	f.Add("file", "RIFF\r\n\r\nname=\"model\"\r\n--cu", "model", "alias")
	f.Add("stream", "True", "language", "")
	f.Add("model", "", "file", "\r\n")
	f.Fuzz(func(t *testing.T, name1, value1, name2, value2 string) {
		_, _ = openai.ScanForm(openai.Audio, formType, []byte(name1+"--cut"+value1)) // any bytes: it must only return
		body := writeForm(name1, value1, name2, value2)
		want, err := readForm(body)
		if err != nil || len(want["model"]) > 1 || bytes.Count(body, []byte("--cut")) != 3 {
			return
		}
		req, err := openai.ScanForm(openai.Audio, formType, body)
		if err != nil || req.Model != strings.Join(want["model"], "") {
			t.Fatalf("%q: %+v, %v", body, req, err)
		}
		want["model"] = []string{"real"}
		if got, err := readForm(bytes.Join(req.With("real"), nil)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	})
}

func TestFormsThatCannotBeRouted(t *testing.T) {
	whole := string(writeForm("model", "a", "stream", "true"))
	if req, err := openai.ScanForm(openai.Audio, formType, []byte("preamble\r\n"+whole)); err != nil || !req.Stream || req.Model != "a" {
		t.Errorf("%+v, %v", req, err)
	}
	for _, c := range []struct{ contentType, body, words string }{
		{"application/json", `{}`, "multipart/form-data"},
		{formType, whole[:len(whole)-12], "not a whole"},
		{formType + "2", whole, "not a whole"},
		{formType, string(writeForm("model", "a", "model", "b")), "more than once"},
		{formType, string(writeForm(make([]string, 4002)...)), "more than 2000 parts"},
	} {
		if _, err := openai.ScanForm(openai.Audio, c.contentType, []byte(c.body)); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%.80q: %v", c.body, err)
		}
	}
}
